"""Tiny real wheels, for tests that need particular versions and no registry."""

import base64
import hashlib
import zipfile

# A build backend that needs no registry. The wheel holds only its project's metadata.
_BACKEND = """
import tomllib, zipfile

def build_wheel(folder, *_, **__):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    stem = "{name}-{version}".format(**project)
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as archive:
        metadata = "Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n".format(**project)
        metadata += "".join(f"Requires-Dist: {need}\\n" for need in project["dependencies"])
        archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
    return f"{stem}-py3-none-any.whl"
"""


def wheel(folder, name, version, source="", requires=(), files=None, python=None):
    """Write NAME-VERSION, whose module has `__version__` and then `source`."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Python: {python}"] if python else []
    contents = {
        f"{module}/__init__.py": f"__version__ = {version!r}\n{source}\n",
        **(files or {}),
        f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {r}" for r in requires]) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = [
        f"{path},sha256={_digest(text)},{len(text.encode())}" for path, text in contents.items()
    ]
    contents[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""])
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{module}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in contents.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return path


def local_package(folder, manifest):
    """The files of a project that builds offline. `manifest` is its pyproject.toml."""
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    return {f"{folder}/pyproject.toml": system + manifest, f"{folder}/backend.py": _BACKEND}


def offline(folder):
    """The first lines of a requirements file that installs from `folder` alone."""
    return f"--no-index\n--find-links {folder.as_uri()}\n"


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
