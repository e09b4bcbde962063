- id: drift-bot-pin
  name: drift-bot pin --check
  description: Fails when what an agent sends no longer matches drift-bot.lock.
  entry: drift-bot pin --check
  language: python
  pass_filenames: false
  # Source, lock files and config can all move the block, so no file filter would be safe.
  always_run: true
  require_serial: true
