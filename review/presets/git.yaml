# git's settings, in lower case as `git config --list` gives them. `*` stands for any text, except that in a
# harmless key it stays within its part: `color.*` does not match `color.a.b`.
# A key in neither list starts no program that Garita knows of. It is reviewed, and never held.
# Remotes' addresses, branches' remotes, `core.bare` and `core.worktree` depend on their values: see src/git/keys.rs.

harmless: [
  # What `init`, `clone`, `submodule`, `sparse-checkout` and git-lfs write
  core.repositoryformatversion, core.filemode, core.logallrefupdates, core.ignorecase, core.precomposeunicode,
  core.symlinks, core.sparsecheckout, core.sparsecheckoutcone, index.sparse, extensions.objectformat,
  extensions.worktreeconfig, extensions.refstorage, extensions.relativeworktrees, submodule.active, submodule.*.active,
  submodule.*.branch, submodule.*.ignore, lfs.repositoryformatversion, lfs.*.access, lfs.*.locksverify,
  # Branches and remotes, with what gh and VS Code note about them
  branch.*.merge, branch.*.rebase, branch.*.description, branch.*.gh-merge-base, branch.*.vscode-merge-base,
  branch.*.github-pr-*, branch.autosetupmerge, branch.autosetuprebase, branch.sort, remote.*.fetch, remote.*.promisor,
  remote.*.partialclonefilter, remote.*.tagopt, remote.*.prune, remote.*.gh-resolved,
  # Preferences
  user.name, user.email, user.signingkey, user.useconfigonly, author.*, committer.*, commit.gpgsign, commit.verbose,
  tag.gpgsign, tag.sort, gpg.format, pull.ff, pull.rebase, push.default, push.autosetupremote, push.followtags,
  fetch.prune, fetch.prunetags, fetch.parallel, fetch.writecommitgraph, merge.ff, merge.conflictstyle, merge.log,
  merge.renames, merge.renamelimit, merge.autostash, rebase.autosquash, rebase.autostash, rebase.updaterefs, rerere.*,
  diff.algorithm, diff.renames, diff.renamelimit, diff.colormoved, diff.context, diff.noprefix, diff.mnemonicprefix,
  diff.submodule, log.date, log.decorate, log.follow, status.short, status.branch, status.submodulesummary,
  submodule.recurse, init.defaultbranch, color.*, column.*, advice.*, gui.*, pack.*, feature.*, index.version, gc.auto,
  gc.autodetach, maintenance.auto, maintenance.strategy, http.postbuffer, http.version, core.autocrlf, core.safecrlf,
  core.eol, core.longpaths, core.quotepath, core.whitespace, core.abbrev, core.commentchar, core.untrackedcache,
  core.preloadindex, core.commitgraph, core.compression, color.branch.*, color.decorate.*, color.diff.*, color.grep.*,
  color.interactive.*, color.status.*, blame.ignorerevsfile, blame.markignoredlines, blame.markunblamablelines,
  blame.date, blame.coloring, grep.linenumber, grep.patterntype, log.abbrevcommit, log.mailmap, status.showstash,
  status.showuntrackedfiles, stash.showpatch, diff.colormovedws, diff.indentheuristic, diff.wserrorhighlight,
  rebase.abbreviatecommands, rebase.missingcommitscheck, commit.cleanup, fetch.all, remote.*.followremotehead,
]

# So does any value that begins with `!`, as a shell alias does.
programs: [
  core.hookspath, core.fsmonitor, core.sshcommand, core.gitproxy, core.askpass, core.editor, core.pager,
  core.alternaterefscommand, include.path, includeif.*.path, init.templatedir, hook.*, pager.*, sequence.editor,
  interactive.difffilter, filter.*.clean, filter.*.smudge, filter.*.process, diff.external, diff.*.command,
  diff.*.textconv, merge.*.driver, difftool.*.cmd, difftool.*.path, mergetool.*.cmd, mergetool.*.path, guitool.*.cmd,
  browser.*.cmd, browser.*.path, web.browser, help.browser, man.*.cmd, man.*.path, instaweb.httpd, credential.helper,
  credential.*.helper, gpg.program, gpg.*.program, gpg.ssh.defaultkeycommand, protocol.allow, protocol.ext.allow,
  remote.*.uploadpack, remote.*.receivepack, remote.*.vcs, uploadpack.packobjectshook, gc.recentobjectshook,
  trailer.*.command, trailer.*.cmd, tar.*.command, imap.tunnel, sendemail.*cmd, sendemail.*smtpserver,
  lfs.customtransfer.*, lfs.standalonetransferagent, lfs.extension.*,
]

harmless_values:
  # What `git lfs install` sets
  filter.lfs.clean: [git-lfs clean -- %f]
  filter.lfs.smudge: [git-lfs smudge -- %f]
  filter.lfs.process: [git-lfs filter-process]
  filter.lfs.required: ["true"]
  # These are found on the person's PATH, as git is, and run nothing of the project's that is not guarded. Left out are
  # Helix, which reads `.helix`, and delta, which takes a program from git's settings.
  core.editor: &editors [nano, pico, vi, vim, nvim, emacs, emacs -nw, code --wait, code -w, subl -w, subl -n -w]
  sequence.editor: *editors
  core.pager: [less, less -R, less -FRX, less -FX, less -S, more]

# An alias is harmless if it is one of these commands, followed only by words that are listed for it. Any other word
# may start a program (`rebase -x`), write a file (`log --output`), or discard work. `push` is left out, since a session
# could put it behind an alias that the person types every day.
aliases:
  status: [-s, -b, -sb, -u, -uno, -uall, --short, --branch]
  log: &showing [
    HEAD, -p, -w, -n, "-1", "-5", "-10", "-20", --all, --graph, --oneline, --decorate, --decorate=*, --abbrev-commit,
    --color, --color=*, --color-words, --word-diff, --pretty=*, --format=*, --date=*, --since=*, --author=*,
    --max-count=*, --stat, --numstat, --shortstat, --name-only, --name-status, --patch, --cached, --staged, --follow,
    --reverse, --first-parent, --no-merges, --topo-order, --date-order, --branches, --remotes, --tags,
  ]
  show: *showing
  diff: *showing
  reflog: *showing
  shortlog: [-s, -n, -sn, -sne, --all, --no-merges]
  blame: [-w]
  branch: [-a, -r, -v, -vv, -av, -avv, -d, --all, --list, --merged, --show-current, --sort=*, --format=*]
  tag: [-l, --list, --sort=*]
  remote: [-v]
  add: [., -A, -p, -u, --all, --patch]
  commit: [-a, -m, -am, -v, -s, --all, --amend, --no-edit, --fixup, --signoff, --verbose]
  checkout: [-b]
  switch: [-c]
  restore: [--staged]
  reset: [HEAD, HEAD~, HEAD~1, HEAD^, --, --soft, --mixed]
  stash: [list, show, push, pop, apply, -p, -u]
  merge: [--no-ff, --ff-only, --abort, --continue]
  rebase: [-i, --interactive, --autosquash, --abort, --continue]
  cherry-pick: [--abort, --continue]
  fetch: [-p, --all, --prune]
  pull: [--rebase, --ff-only]
  worktree: [list]
