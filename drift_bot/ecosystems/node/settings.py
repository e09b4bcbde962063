"""The package managers' settings files, and the variables that they name."""

import re
from collections.abc import Mapping

from drift_bot.ecosystems.context import InstallContext
from drift_bot.git.revision import ancestors, join

_WITH_VARIABLES = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml")
FILES = (*_WITH_VARIABLES, ".pnpmfile.cjs", ".pnpmfile.mjs", "bunfig.toml")

# Before it runs a script, pnpm may fetch another pnpm, or install again and so undo a mix.
# https://pnpm.io/settings#verifydepsbeforerun
AS_INSTALLED = {
    "pnpm_config_verify_deps_before_run": "false",
    "pnpm_config_pm_on_fail": "ignore",
}


def with_unset_variables(context: InstallContext, env: Mapping[str, str]) -> dict[str, str]:
    """Yarn will not start, and pnpm drops the whole file, if a `${NPM_TOKEN}` in it is unset.

    Yarn's manual has the syntax, under .yarnrc.yml.
    """
    folders = {*ancestors(context.target.folder), context.recipe.root}
    texts = (context.revision.text(join(at, name)) for at in folders for name in _WITH_VARIABLES)
    named = [name for text in texts for name in re.findall(r"\$\{([A-Za-z_]\w*)\}", text)]
    return {**dict.fromkeys(named, ""), **env}
