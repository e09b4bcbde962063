"""One module per installer. Each fits `protocol.Installer` and is listed in `registry`."""
