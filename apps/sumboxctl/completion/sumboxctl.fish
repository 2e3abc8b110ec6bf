# sumboxctl itself knows its commands, and asks the box for the names of jobs and tenants.
function __sumboxctl_offers
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l last (commandline --current-token --cut-at-cursor)
    $words[1] --complete $words[2..] "$last" 2>/dev/null
end
complete --command sumboxctl --no-files --arguments '(__sumboxctl_offers)'
complete --command sumboxctl --long-option socket --require-parameter --force-files
