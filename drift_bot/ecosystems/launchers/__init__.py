"""Commands such as `npx` and `uvx`, which fetch a package in order to run it."""
