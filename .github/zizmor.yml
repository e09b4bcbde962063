rules:
  unpinned-uses:
    config:
      policies:
        # The workflows that users copy cannot name the commit that they are part of.
        OWNER/drift-bot: ref-pin
        OWNER/drift-bot/*: ref-pin
        "*": hash-pin
  # act and actionlint do not know `uses: $/`, and the tests use both.
  self-repository:
    ignore:
      - release.yml
      - self-test.yml
