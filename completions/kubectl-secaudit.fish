# fish completion for kubectl-secaudit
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
