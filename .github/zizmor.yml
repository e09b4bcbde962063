rules:
  unpinned-uses:
    config:
      policies:
        # The workflows that users copy cannot name the commit that they are part of.
        OWNER/drift-bot: ref-pin
        OWNER/drift-bot/*: ref-pin
        "*": hash-pin
