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
      # The editor itself
      editor.*, "[*].editor.*", diffEditor.*, breadcrumbs.*, outline.*, explorer.*, files.eol, files.encoding,
      files.trim*, files.insertFinalNewline, files.autoSave*, files.associations*, files.exclude*, files.readonly*,
      files.watcherExclude*, "[*].files.eol", "[*].files.trim*", "[*].files.insertFinalNewline", search.exclude*,
      search.use*, workbench.colorTheme, workbench.iconTheme, workbench.colorCustomizations*, workbench.editor.*,
      workbench.tree.*, window.title, window.zoomLevel, terminal.integrated.font*, terminal.integrated.scrollback,
      git.ignoreLimitWarning, git.branchProtection, emmet.includeLanguages*,
      # Languages. Their other settings name programs, plugins and arguments.
      typescript.preferences.*, typescript.format.*, typescript.inlayHints.*, typescript.suggest.*,
      typescript.updateImportsOnFileMove.enabled, javascript.preferences.*, javascript.format.*, javascript.inlayHints.*,
      javascript.suggest.*, javascript.updateImportsOnFileMove.enabled, python.analysis.typeCheckingMode,
      python.analysis.autoImportCompletions, python.analysis.diagnostic*, python.analysis.inlayHints.*,
      python.analysis.exclude, python.analysis.ignore, rust-analyzer.inlayHints.*, rust-analyzer.lens.*,
      rust-analyzer.imports.*, go.inlayHints.*, css.lint.*, css.validate, scss.lint.*, scss.validate, html.format.*,
      # Extensions
      prettier.semi, prettier.singleQuote, prettier.tabWidth, prettier.useTabs, prettier.printWidth,
      prettier.trailingComma, peacock.color, cSpell.words, cSpell.ignoreWords, cSpell.ignorePaths, cSpell.language,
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
    harmless_keys: [
      tab_size, hard_tabs, soft_wrap, preferred_line_length, wrap_guides, show_whitespaces, file_scan_exclusions,
      ensure_final_newline_on_save, remove_trailing_whitespace_on_save, inlay_hints.*, languages.*.tab_size,
      languages.*.hard_tabs, languages.*.soft_wrap, languages.*.preferred_line_length,
    ]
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

# These programs do not run the files that they are given. A file that follows an option may be a plugin or settings, so
# it is still guarded, unless the option is one of `plain_options`.
checkers: [
  ruff, black, isort, flake8, mypy, pyright, eslint, prettier, biome, stylelint, tsc, markdownlint, shellcheck, shfmt,
  yamllint, hadolint, codespell, gofmt, rustfmt, clang-format,
]
plain_options: [--fix, --check, --write, --diff, --quiet, --strict, --noEmit, --watch, --project, -p, -w]
# What may stand before such a program.
launchers: [npx, pnpm exec, uvx, uv run, poetry run, python -m, python3 -m]

# Packages ship editors' settings by the hundred, and nobody opens them as projects.
# Repositories there are still guarded.
package_folders: [node_modules, site-packages, vendor, _deps]
