# bash completion for kubectl-secaudit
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
