# shellcheck shell=bash
# sumboxctl itself knows its commands, and asks the box for the names of jobs and tenants.
_sumboxctl() {
  local word
  COMPREPLY=()
  if [[ $3 == --socket ]]; then
    compopt -o default
    return
  fi
  while IFS=$'\t' read -r word _; do
    COMPREPLY+=("$(printf %q "$word")")
  done < <("$1" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _sumboxctl sumboxctl
