#!/usr/bin/env bash
# `ray up` runs this on every node, with `head` or `worker`. It installs the project, and has every
# later shell use it. The nodes may share one home folder, so it changes no file without need.
set -euo pipefail

# Cluster files that name no role take the node with Ray's key for the head.
role=${1:-$(test -e ~/ray_bootstrap_key.pem && echo head || echo worker)}
venv=~/.ssl-sweep-venv
versions=~/.ssl-sweep-versions.txt  # the head's, which a worker may need days later

fail() { echo "ssl-sweep: $*" >&2; exit 1; }
version_of() { "$1" -c 'import platform; print(platform.python_version())' 2>/dev/null || echo none; }
write() { test "$(cat "$1" 2>/dev/null)" = "$2" || { echo "$2" > "$1.new"; mv "$1.new" "$1"; }; }
pip() { "$venv/bin/pip" "$@"; }
wanted() { cat "$versions" ~/ssl-sweep/pyproject.toml; }

exec 9>> ~/.ssl-sweep.lock
flock 9

chmod 600 ~/.ssl-sweep.env
write ~/.ssl-sweep.sh "$(cat <<'SETTINGS'
export PATH=~/.ssl-sweep-venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
set -a; . <(tr -d '\r' < ~/.ssl-sweep.env); set +a
SETTINGS
)"
grep -qsF .ssl-sweep.sh ~/.bashrc || printf '\n. ~/.ssl-sweep.sh\n' >> ~/.bashrc
# Ray asks cloud metadata addresses where it is running, unless this file says. The head has it.
test -e ~/ray_bootstrap_config.yaml || write ~/ray_bootstrap_config.yaml 'provider: {type: local}'

# shellcheck source=/dev/null
{ set +eu; . ~/.ssl-sweep.sh; set -eu; }
python=$venv/bin/python
if ! test -x "$venv/bin/pip"; then
  rm -f "$venv"/bin/python*  # what a failed attempt has left
  hash -r
  python=${PYTHON:-python3}
fi

if test "$role" = head; then
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python on $HOSTNAME is Python $(version_of "$python"), and 3.11 or newer is needed." \
      "Name another in cluster.env, as PYTHON=/path/to/python."
elif heads=$(sed -n 's/^# Python //p' "$versions") && test "$(version_of "$python")" != "$heads"; then
  if test -x "$venv/bin/pip" || test "$(version_of "python${heads%.*}")" != "$heads"; then
    fail "$HOSTNAME has Python $(version_of "$python") ($python), but the head has $heads, and Ray" \
      "needs the same on both. Install it, name it in cluster.env as PYTHON=/path/to/python," \
      "and delete $venv."
  fi
  python=python${heads%.*}
fi
test -x "$venv/bin/pip" || "$python" -m venv "$venv" ||
  fail "$python on $HOSTNAME cannot make a venv. On Debian or Ubuntu, install python3-venv."

if test "$role" = head; then
  pip install --quiet --editable ~/ssl-sweep'[transfer]'
  write "$versions" "# Python $(version_of "$venv/bin/python")"$'\n'"$(pip list --format=freeze --exclude-editable)"
elif ! cmp -s <(wanted) "$venv/installed"; then
  pip install --quiet --editable ~/ssl-sweep'[transfer]' --constraint "$versions"
fi
write "$venv/installed" "$(wanted)"

# ImageNet-C's library asks for the OpenCV with windows, which does not load without libGL.
"$venv/bin/python" -c 'import cv2' 2>/dev/null || pip install --quiet --force-reinstall --no-deps \
  "opencv-python-headless==$(sed -n 's/^opencv-python==//p' "$versions")"

if test "$role" = head && test -z "${SSL_SWEEP_STORAGE:-}"; then
  echo "cluster.env sets no SSL_SWEEP_STORAGE, so give --cache and --out that all nodes share."
fi
