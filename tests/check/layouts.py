"""Random repositories in which one version, `kit`'s, decides whether a tool works.

Each function in WAYS gives the files and target keys that bring in a version of `kit`. It is
called twice with the same random choices: for the old version, and for the one that breaks.
"""

import json
import posixpath
import random
import subprocess
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from tests.support.kit import BREAKING, publish_kit
from tests.support.repos import Repo
from tests.support.wheels import offline

PROGRAM = """import json, kit
TOOLS = [kit.tool("search", "Find things.")]
# more
if __name__ == "__main__":
    print(json.dumps(TOOLS))
"""
NODE_PROGRAM = """const kit = require("kit");
const TOOLS = [kit.tool("search")];
// more
console.log(JSON.stringify(TOOLS));
"""
BACKEND = """import tomllib, zipfile
def build_wheel(folder, *_, **__):
    version = tomllib.load(open("pyproject.toml", "rb"))["project"]["version"]
    name, info = f"kit-{version}-py3-none-any.whl", f"kit-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\\nName: kit\\nVersion: {version}"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("kit.py")
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
FOLDERS = ("common", "deps", "ops/env", "shared/python", "etc", "libs", "docs/setup")
NAMES = ("base.txt", "pins.txt", "prod.pip", "versions", "frozen.cfg", "all.in", "docker.txt")


@dataclass
class Layout:
    rng: random.Random
    wheels: Path
    project: str
    version: str
    files: dict = field(default_factory=dict)
    """A value is a file's content, or a Path for a symbolic link."""
    submodules: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    locker: list | None = None
    """The folder in which to write the lock, and the command."""

    def put(self, name, content):
        self.files[posixpath.normpath(f"{self.project}/{name}")] = content

    def new_folder(self):
        return f"{self.rng.choice(FOLDERS)}{self.rng.randrange(1000)}"

    def new_file(self):
        return f"{self.new_folder()}/{self.rng.choice(NAMES)}"

    def from_project(self, path):
        return posixpath.relpath(path, self.project)

    @property
    def no_index(self):
        return f"--no-index -f {self.wheels}"

    @property
    def uv_settings(self):
        return f'[tool.uv]\nno-index = true\nfind-links = ["{self.wheels}"]\n'

    @property
    def kit_source(self):
        with zipfile.ZipFile(self.wheels / f"kit-{self.version}-py3-none-any.whl") as wheel:
            return wheel.read("kit/__init__.py").decode()


def includes(layout):
    """A chain of -r and -c, through links, and perhaps into a submodule."""
    rng, file = layout.rng, posixpath.normpath(f"{layout.project}/requirements.txt")
    text, flag = offline(layout.wheels) + "kit\n", "-r"
    for _ in range(rng.randint(1, 3)):
        real = named = layout.new_file()
        hop = rng.choice(["plain", "linked file", "linked folder"])
        if hop == "linked file":
            named = f"{posixpath.dirname(real)}/link.txt"
            layout.files[named] = Path(posixpath.basename(real))
        elif hop == "linked folder":
            link = f"link{rng.randrange(1000)}"
            folder = posixpath.dirname(real)
            named = posixpath.join(posixpath.dirname(folder), link, posixpath.basename(real))
            layout.files[posixpath.dirname(named)] = Path(posixpath.basename(folder))
        flag = rng.choice([flag, "-c"])
        layout.files[file] = f"{text}{flag} {posixpath.relpath(named, posixpath.dirname(file))}\n"
        file, text = real, ""
    pin = f"kit=={layout.version}\n"
    if hop != "linked file" and rng.random() < 0.4:
        layout.submodules[posixpath.dirname(file)] = {posixpath.basename(file): pin}
    else:
        layout.files[file] = pin


def second_lock(layout):
    name = layout.rng.choice(
        ["requirements-lock.txt", "requirements-docker.txt", "constraints.txt"]
    )
    layout.put("requirements.txt", offline(layout.wheels) + "kit<2\n")
    layout.put(name, offline(layout.wheels) + f"kit=={layout.version}\n")


def workspace(layout):
    """`kit` is pinned by the member itself, or by a constraint at the root."""
    pin = f"kit=={layout.version}"
    in_member = layout.rng.random() < 0.5
    root = layout.uv_settings + ("" if in_member else f'constraint-dependencies = ["{pin}"]\n')
    needs = pin if in_member else "kit"
    member = f'[project]\nname = "agent"\nversion = "1"\ndependencies = ["{needs}"]\n'
    if layout.project == ".":
        layout.put("pyproject.toml", member + root)
    else:
        layout.files["pyproject.toml"] = (
            f'{root}[tool.uv.workspace]\nmembers = ["{layout.project}"]'
        )
        layout.put("pyproject.toml", member)
    layout.locker = [".", find_uv_bin(), "lock", "--quiet"]


def _shell_pin(layout):
    """A word of a shell command that gives `kit==VERSION`."""
    file, way = layout.new_file(), layout.rng.choice(["inline", "pin", "version", "variable"])
    if way == "pin":
        layout.files[file] = f"kit=={layout.version}\n"
        return f'"$(cat {layout.from_project(file)})"'
    if way == "version":
        layout.files[file] = f"{layout.version}\n"
        return f'"kit==$(cat {layout.from_project(file)})"'
    if way == "variable":
        layout.files[file] = f"KIT_VERSION={layout.version}\n"
        return f'"kit==$(. ./{layout.from_project(file)}; echo $KIT_VERSION)"'
    return f"kit=={layout.version}"


def _command(layout, line):
    """In the config itself, or in a script that it names."""
    if layout.rng.random() < 0.3:
        return line
    script = layout.rng.choice([f"{layout.new_folder()}/go.sh", f"{layout.project}/run"])
    layout.files[posixpath.normpath(script)] = line + "\n"
    return f"sh {layout.from_project(script)}"


def install_script(layout):
    line = f"uv pip install -q {layout.no_index} {_shell_pin(layout)}"
    layout.keys["install"] = _command(layout, line)


def build_script(layout):
    place = layout.rng.choice(["", "--target ."])
    line = f"uv pip install -q {place} {layout.no_index} {_shell_pin(layout)}"
    layout.put("requirements.txt", offline(layout.wheels) + "bystander==1.0\n")
    layout.keys["build"] = _command(layout, line)


def launcher(layout):
    line = f"uv run -q --no-project {layout.no_index} --with {_shell_pin(layout)} tools.py"
    layout.keys["command"] = _command(layout, line)


def script_header(layout):
    lines = ["/// script", f'dependencies = ["kit=={layout.version}"]']
    lines += [*layout.uv_settings.splitlines(), "///"]
    layout.put("tools.py", "".join(f"# {line}\n" for line in lines) + PROGRAM)
    layout.keys["command"] = _command(layout, "uv run -q tools.py")


def local_package(layout):
    folder = f"{layout.new_folder()}/kit"
    manifest = f'[project]\nname = "kit"\nversion = "{layout.version}"\n[build-system]\n'
    manifest += 'requires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    contents = {"kit.py": layout.kit_source, "backend.py": BACKEND, "pyproject.toml": manifest}
    if layout.rng.random() < 0.3:
        layout.submodules[folder] = contents
    else:
        layout.files |= {f"{folder}/{name}": text for name, text in contents.items()}
    layout.put("requirements.txt", f"./{layout.from_project(folder)}\n")


def copied_package(layout):
    """Found through the import path, and installed by nothing."""
    folder = layout.rng.choice(["vendor", "third_party/python", f"{layout.project}/_vendor"])
    layout.files[posixpath.normpath(f"{folder}/kit/__init__.py")] = layout.kit_source
    layout.keys["env"] = {"PYTHONPATH": layout.from_project(folder)}


def committed_install(layout):
    """As `pip install --target` leaves it."""
    folder = layout.rng.choice([layout.new_folder(), f"{layout.project}/lib", layout.project])
    with zipfile.ZipFile(layout.wheels / f"kit-{layout.version}-py3-none-any.whl") as wheel:
        for name in wheel.namelist():
            layout.files[posixpath.normpath(f"{folder}/{name}")] = wheel.read(name)
    layout.keys["env"] = {"PYTHONPATH": layout.from_project(folder)}


def wheel_file(layout):
    folder, name = layout.new_folder(), f"kit-{layout.version}-py3-none-any.whl"
    layout.files[f"{folder}/{name}"] = (layout.wheels / name).read_bytes()
    layout.put("requirements.txt", f"--no-index\n-f {layout.from_project(folder)}\nkit\n")


def node_package(layout):
    folder = f"{layout.new_folder()}/kit"
    limit = {"maxLength": 3} if layout.version == BREAKING else {}
    schema = {"type": "object", "properties": {"q": {"type": "string", **limit}}}
    layout.files[f"{folder}/index.js"] = (
        f"exports.tool = (name) => ({{name, input_schema: {json.dumps(schema)}}});"
    )
    manifest = {"name": "kit", "version": f"{layout.version}.0"}
    layout.files[f"{folder}/package.json"] = json.dumps(manifest)
    needs = {"kit": f"file:{layout.from_project(folder)}"}
    layout.put("package.json", json.dumps({"name": "agent", "dependencies": needs}))
    layout.put("tools.py", None)
    layout.put("tools.js", NODE_PROGRAM)
    layout.keys["command"] = "node tools.js"
    layout.locker = [layout.project, "npm", "install", "--package-lock-only", "--offline"]


WAYS = (
    *(includes, launcher, install_script, local_package, build_script, workspace),
    *(second_lock, script_header, copied_package, wheel_file, node_package, committed_install),
)


def _neighbours(layout):
    """Other projects and files, none of which changes. Gives their part of the config."""
    rng, config = layout.rng, ""
    if rng.random() < 0.5:
        folder = rng.choice(["other", f"{layout.project}/nested"])
        pins = offline(layout.wheels) + "kit==1.0\n"
        files = {"requirements.txt": pins, "tools.py": PROGRAM}
        layout.files |= {posixpath.normpath(f"{folder}/{name}"): files[name] for name in files}
        config = f'[targets.other]\npath = "{folder}"\nimport = "tools:TOOLS"\n'
    if rng.random() < 0.5:
        folder = "web/" if layout.project == "." else rng.choice(["", "web/"])
        layout.files[f"{folder}package.json"] = '{"name": "site"}'
        layout.files[f"{folder}package-lock.json"] = '{"name": "site", "lockfileVersion": 3}'
    return config


class RandomRepo(Repo):
    def __init__(self, tmp_path, seed):
        super().__init__(tmp_path / "repo")
        self.seed, self.way = seed, self.way_of(seed)
        self._wheels = publish_kit(tmp_path / "wheels")
        self._written = set()
        self.use_version("1.0")

    @staticmethod
    def way_of(seed):
        return WAYS[seed % len(WAYS)]

    def use_version(self, version):
        rng = random.Random(self.seed)
        layout = Layout(rng, self._wheels, rng.choice([".", "svc", "apps/agent"]), version)
        layout.put("tools.py", PROGRAM)
        self.way(layout)
        config = _neighbours(layout)
        source = {} if "command" in layout.keys else {"import": "tools:TOOLS"}
        keys = {"path": layout.project, **source, **layout.keys}
        lines = [f"{key} = {_toml(value)}\n" for key, value in keys.items()]
        layout.files["drift-bot.toml"] = f"[targets.agent]\n{''.join(lines)}{config}"
        self._lay_out(layout)
        self._project = self.path / layout.project

    def add_tool(self):
        """A feature. It also renames the old tool, which would fail the gate in an update."""
        [program] = self._project.glob("tools.*")
        text = program.read_text().replace('"search"', '"find"')
        text = text.replace("# more", 'TOOLS.append(kit.tool("order", "At most 3."))')
        program.write_text(text.replace("// more", 'TOOLS.push(kit.tool("order"));'))

    def _lay_out(self, layout):
        links = {name: to for name, to in layout.files.items() if isinstance(to, Path)}
        self.write(dict.fromkeys(self._written))
        self.write({name: text for name, text in layout.files.items() if name not in links})
        for name, to in links.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).symlink_to(to)
        self._written = set(layout.files)
        for folder, files in layout.submodules.items():
            Repo(self.path / folder).commit(files)
            self.write({".gitmodules": f'[submodule "s"]\npath = {folder}\nurl = ./{folder}\n'})
        if layout.locker:
            folder, *command = layout.locker
            subprocess.run(command, cwd=self.path / folder, check=True, capture_output=True)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {json.dumps(text)}" for name, text in value.items()) + "}"
    return json.dumps(value)
