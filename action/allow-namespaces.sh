#!/usr/bin/env bash
# Lets drift-bot contain its runs on GitHub's own Ubuntu runners, where AppArmor keeps an ordinary
# user from making namespaces. Such a machine ends with the job. A self-hosted one is left alone.
set -u

setting=kernel.apparmor_restrict_unprivileged_userns
if [ "${RUNNER_ENVIRONMENT:-}" = github-hosted ] && [ "$(sysctl -n $setting 2>/dev/null)" = 1 ]; then
  # A container job cannot. Its reports then say that the runs were not contained.
  sudo -n sysctl -q -w $setting=0 2>/dev/null || true
fi
