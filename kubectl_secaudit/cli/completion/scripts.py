"""The shells' side of completion. Each hands the words to `completion --words`.

The files in completions/ are copies, and a test checks that they match.
"""

_BASH = r"""# bash completion for kubectl-secaudit
_kubectl_secaudit() {
    local typed=${COMP_LINE:0:COMP_POINT} words line current directive=:0
    # Not COMP_WORDS, which is also split at = and :.
    read -ra words <<<"$typed"
    [[ $typed == *[[:space:]] ]] && words+=("")
    current=${words[${#words[@]} - 1]}
    [[ $current == -*=* ]] && current=${current#*=}
    # Bash replaces only what follows the last of those characters, which it passes as $2.
    local kept=${current%"$2"}
    COMPREPLY=()
    while IFS= read -r line; do
        case $line in
        :*) directive=$line ;;
        *) line=${line%%$'\t'*} && COMPREPLY+=("${line#"$kept"}") ;;
        esac
    done < <(kubectl-secaudit completion --words "${words[@]:1}" 2>/dev/null)
    # bash 3 has no compopt; there, file names are always the fallback.
    ((${directive#:} & 2)) && compopt -o nospace 2>/dev/null
    ((${directive#:} & 4)) && compopt +o default 2>/dev/null
    return 0
}
complete -o default -F _kubectl_secaudit kubectl-secaudit
"""

_ZSH = r"""#compdef kubectl-secaudit
_kubectl-secaudit() {
    local -a lines candidates suffix
    local line directive
    lines=("${(@f)$(kubectl-secaudit completion --words "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
    directive=${lines[-1]#:}
    for line in "${(@)lines[1,-2]}"; do
        candidates+=("${${line//:/\\:}/$'\t'/:}")
    done
    compset -P 1 '-*='
    ((directive & 2)) && suffix=(-S '')
    if ((${#candidates})); then
        _describe kubectl-secaudit candidates "${suffix[@]}"
    elif ((!(directive & 4))); then
        _files
    fi
}
if [[ $funcstack[1] == _kubectl-secaudit ]]; then
    _kubectl-secaudit "$@"
else
    compdef _kubectl-secaudit kubectl-secaudit
fi
"""

_FISH = r"""# fish completion for kubectl-secaudit
function __kubectl_secaudit_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    set -l lines (kubectl-secaudit completion --words $words "$current" 2>/dev/null)
    set -q lines[1]; or return
    set -l directive $lines[-1]
    set -e lines[-1]
    set -l flag (string match -r -- '^-[^=]*=' "$current")
    if not set -q lines[1]; and test "$directive" = :0
        set lines (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$current"))
    end
    for line in $lines
        printf '%s%s\n' "$flag" $line
    end
end
complete -c kubectl-secaudit -f -a '(__kubectl_secaudit_complete)'
"""

_KUBECTL = """#!/bin/sh
# With this on PATH and executable, kubectl 1.26 and later complete `kubectl secaudit`.
exec kubectl-secaudit completion --words "$@"
"""

SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH, "kubectl": _KUBECTL}
