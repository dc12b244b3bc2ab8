#!/usr/bin/env bash
# `ray up` runs this on every node. It installs the project, and has every later shell use it.
set -euo pipefail

venv=~/.ssl-sweep-venv
test -x "$venv/bin/pip" || python3 -m venv "$venv"
# A worker may start days after the head, and must still get the head's versions.
versions=~/.ssl-sweep-versions.txt
if test -e ~/ray_bootstrap_key.pem; then
  "$venv/bin/pip" install --quiet --editable ~/ssl-sweep
  "$venv/bin/pip" list --format=freeze --exclude-editable > "$versions"
else
  "$venv/bin/pip" install --quiet --editable ~/ssl-sweep --constraint "$versions"
fi

chmod 600 ~/.ssl-sweep.env
sed -i 's/\r$//' ~/.ssl-sweep.env
cat > ~/.ssl-sweep.sh <<'SETTINGS'
export PATH=~/.ssl-sweep-venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
set -a; . ~/.ssl-sweep.env; set +a
SETTINGS
grep -qsF .ssl-sweep.sh ~/.bashrc || printf '\n. ~/.ssl-sweep.sh\n' >> ~/.bashrc

# Ray asks cloud metadata addresses where it is running, unless this file says. The head has it.
test -e ~/ray_bootstrap_config.yaml || echo 'provider: {type: local}' > ~/ray_bootstrap_config.yaml
