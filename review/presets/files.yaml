# Files in a project that a program outside the session would act on unasked. In a key, `*` stands for any text.
#
#   path           A file, or a folder with all that is in it
#   at_end         Nothing loads it until the person acts, so it raises no card during the session
#   harmless_keys  Changing only these needs no review
#   at_end_keys    Changing only these, and harmless ones, raises no card during the session
#   trust_records  Its tool asks before it runs changed content, and notes the answer here, under home.
#                  The file is guarded only if the session can write one of these.
files:
  - path: .vscode/settings.json
    harmless_keys: [
      editor.tabSize, editor.insertSpaces, editor.detectIndentation, editor.rulers, editor.wordWrap*, editor.font*,
      editor.minimap.*, editor.renderWhitespace, editor.formatOn*, editor.defaultFormatter, editor.codeActionsOnSave.*,
      "[*].editor.tabSize", "[*].editor.insertSpaces", "[*].editor.rulers", "[*].editor.formatOn*",
      "[*].editor.defaultFormatter", "[*].editor.codeActionsOnSave.*", files.eol, files.encoding, files.trim*,
      files.insertFinalNewline, files.associations.*, files.watcherExclude.*, search.exclude.*, explorer.fileNesting.*,
      workbench.colorTheme, workbench.colorCustomizations.*, peacock.color, cSpell.words, cSpell.ignoreWords,
    ]
  - path: .vscode/tasks.json
  - path: .vscode/mcp.json
  - {path: .vscode/launch.json, at_end: true}
  - path: .cursor/mcp.json
  - path: .cursor/hooks.json
  # The IDE rewrites this one all day.
  - {path: .idea/workspace.xml, at_end: true}
  - path: .idea/startup.xml
  - path: .idea/watcherTasks.xml
  - path: .zed/tasks.json
  - path: .zed/settings.json
    harmless_keys: [tab_size, hard_tabs, soft_wrap, preferred_line_length, languages.*.tab_size, languages.*.hard_tabs]
  # Vim, unlike Neovim, does not ask.
  - {path: .exrc, at_end: true}
  - {path: .envrc, trust_records: [.local/share/direnv]}
  - {path: .nvim.lua, trust_records: [.local/state/nvim/trust]}
  - {path: .dir-locals.el, trust_records: [.emacs, .emacs.d, .config/emacs]}

  # Hook managers run what these name.
  - {path: .pre-commit-config.yaml, at_end: true}
  - {path: lefthook.yml, at_end: true}
  - {path: .lefthook.yml, at_end: true}
  - {path: lefthook-local.yml, at_end: true}

  - path: .claude/settings.json
    harmless_keys: &claude [
      model, outputStyle, language, includeCoAuthoredBy, attribution.*, alwaysThinkingEnabled, spinnerTipsEnabled,
    ]
    # "Don't ask again" writes these. They start nothing, but they widen what Claude Code may do outside.
    at_end_keys: &claude_permissions [permissions.allow, permissions.ask, permissions.deny]
  - {path: .claude/settings.local.json, harmless_keys: *claude, at_end_keys: *claude_permissions}
  - {path: .claude/hooks, at_end: true}
  - path: .mcp.json

  - path: .codex/config.toml
    harmless_keys: [model, model_reasoning_effort, model_reasoning_summary, model_verbosity]
  - path: .codex/hooks.json
  - {path: .codex/rules, at_end: true}

  - path: .gemini/settings.json
    harmless_keys: [model.name, ui.theme, ui.hide*, general.vimMode]
  - path: .gemini/.env
  - path: .gemini/extensions

# In those files, the keys whose values are command lines. A file of the project that one of them names is guarded too.
command_keys: [
  command, args, notify, apiKeyHelper, awsAuthRefresh, awsCredentialExport, otelHeadersHelper, discoveryCommand,
  callCommand,
]

# Packages ship editors' settings by the hundred, and nobody opens them as projects.
# Repositories there are still guarded.
package_folders: [node_modules, site-packages, vendor, _deps]
