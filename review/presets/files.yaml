# Files in a project that a program outside the session would act on unasked. In a key, `*` stands for any text.
#
#   path           A file, or a folder with all that is in it
#   at_end         Nothing loads it until the person acts, so it raises no card during the session
#   harmless_keys  Changing only these needs no review
#   safe_values    Nor does giving one of these keys one of its listed values, or a part of a listed list
#   except_keys    These are not harmless, though a pattern in `harmless_keys` matches them
#   at_end_keys    Changing only these, and harmless ones, raises no card during the session
#   automatic_at   The file lists tasks. Only one with a value at this JSON pointer starts without the person.
#   trust_records  Its tool asks before it runs changed content, and notes the answer here, under home.
#                  The file is guarded only if the session can write one of these.
files:
  - path: .vscode/settings.json
    # A key under a language, such as `[python]`, is judged as it is without one. Left out on purpose are paths of tools
    # and of their settings, arguments, environments, and switches that start tests, builds, tasks or a debugging port.
    harmless_keys: [
      # VS Code itself
      editor.*, diffEditor.*, mergeEditor.*, explorer.*, search.*, breadcrumbs.*, outline.*, problems.*, scm.*,
      timeline.*, zenMode.*, files.eol, files.encoding, files.autoGuessEncoding, files.trim*, files.insertFinalNewline,
      files.autoSave*, files.defaultLanguage, files.associations.*, files.exclude.*, files.watcherExclude.*,
      files.readonly*, window.title, window.titleSeparator, window.zoomLevel, window.commandCenter,
      workbench.colorTheme, workbench.iconTheme, workbench.productIconTheme, workbench.preferred*ColorTheme,
      workbench.colorCustomizations.*, workbench.editor.*, workbench.tree.*, workbench.list.*, workbench.activityBar.*,
      workbench.sideBar.*, workbench.statusBar.*, workbench.panel.*, terminal.integrated.font*,
      terminal.integrated.cursor*, terminal.integrated.lineHeight, terminal.integrated.scrollback, notebook.lineNumbers,
      notebook.diff.*, notebook.formatOnSave.enabled, notebook.output.*, debug.console.*, debug.inlineValues,
      debug.toolBarLocation,
      # The extensions that come with it
      typescript.preferences.*, typescript.format.*, typescript.suggest.*, typescript.inlayHints.*,
      typescript.updateImportsOn*, typescript.*CodeLens.*, typescript.validate.enable, typescript.autoClosingTags,
      typescript.preferGoToSourceDefinition, typescript.reportStyleChecksAsWarnings,
      typescript.suggestionActions.enabled, javascript.preferences.*, javascript.format.*, javascript.suggest.*,
      javascript.inlayHints.*, javascript.updateImportsOn*, javascript.*CodeLens.*, javascript.validate.enable,
      javascript.autoClosingTags, javascript.preferGoToSourceDefinition, javascript.suggestionActions.enabled,
      js/ts.implicitProjectConfig.*, css.validate, css.lint.*, css.format.*, scss.validate, scss.lint.*, scss.format.*,
      less.validate, less.lint.*, less.format.*, html.format.*, html.validate.*, html.autoClosingTags, json.format.*,
      json.validate.enable, json.maxItemsComputed, emmet.includeLanguages.*, emmet.excludeLanguages, emmet.show*,
      emmet.triggerExpansionOnTab, markdown.validate.*, markdown.preview.breaks, markdown.preview.fontSize,
      markdown.preview.lineHeight, markdown.preview.scroll*, markdown.updateLinksOnFileMove.*, merge-conflict.*,
      npm.exclude, git.ignoreLimitWarning, git.alwaysSignOff, git.blame.*, git.branchProtection,
      git.branchProtectionPrompt, git.branchSortOrder, git.confirmSync, git.countBadge, git.decorations.enabled,
      git.enableSmartCommit, git.inputValidation*, git.mergeEditor, git.openDiffOnClick, git.pruneOnFetch,
      git.rebaseWhenSync, git.timeline.*, git.untrackedChanges,
      # Pylance reads the code at these paths, and does not run it.
      python.analysis.typeCheckingMode, python.analysis.diagnosticMode, python.analysis.diagnosticSeverityOverrides.*,
      python.analysis.include, python.analysis.exclude, python.analysis.ignore, python.analysis.extraPaths,
      python.analysis.stubPath, python.analysis.autoSearchPaths, python.analysis.autoImportCompletions,
      python.analysis.useLibraryCodeForTypes, python.analysis.indexing, python.analysis.packageIndexDepths,
      python.analysis.importFormat, python.analysis.completeFunctionParens, python.analysis.autoFormatStrings,
      python.analysis.inlayHints.*, ruff.organizeImports, ruff.fixAll, ruff.showNotifications,
      # Other languages
      rust-analyzer.inlayHints.*, rust-analyzer.imports.*, rust-analyzer.completion.*, rust-analyzer.assist.*,
      rust-analyzer.hover.*, rust-analyzer.lens.*, rust-analyzer.diagnostics.*, rust-analyzer.semanticHighlighting.*,
      rust-analyzer.highlightRelated.*, rust-analyzer.typing.*, rust-analyzer.files.exclude*, go.inlayHints.*,
      go.coverageDecorator.*, go.coverageOptions, go.editorContextMenuCommands.*,
      # Formatters, linters and looks
      prettier.printWidth, prettier.tabWidth, prettier.useTabs, prettier.semi, prettier.singleQuote,
      prettier.jsxSingleQuote, prettier.quoteProps, prettier.trailingComma, prettier.bracketSpacing,
      prettier.arrowParens, prettier.proseWrap, prettier.endOfLine, prettier.requireConfig, prettier.useEditorConfig,
      eslint.quiet, eslint.run, eslint.codeAction.*, eslint.codeActionsOnSave.*, tailwindCSS.includeLanguages.*,
      tailwindCSS.lint.*, tailwindCSS.emmetCompletions, tailwindCSS.colorDecorators, tailwindCSS.rootFontSize,
      peacock.color, cSpell.words, cSpell.ignoreWords, cSpell.flagWords, cSpell.ignorePaths, cSpell.language,
    ]
    # "Go to definition" runs whichever of the editor's commands these name.
    except_keys: [editor.*Command]
    safe_values:
      eslint.enable: [false]
      # ESLint loads the project's settings for these languages anyway, to see whether it can check them.
      eslint.validate: [[javascript, javascriptreact, typescript, typescriptreact, html, vue, markdown]]
      prettier.enable: [false]
      makefile.configureOnOpen: [false]
      cmake.configureOnOpen: [false]
      java.configuration.updateBuildConfiguration: [disabled, interactive]
      git.autofetch: [false]
      npm.autoDetect: ["off"]
      task.allowAutomaticTasks: ["off"]
      python.testing.pytestEnabled: [false]
      python.testing.unittestEnabled: [false]
      python.terminal.activateEnvironment: [false]
      rust-analyzer.checkOnSave: [false]
      rust-analyzer.check.command: [check, clippy]
  - {path: .vscode/tasks.json, automatic_at: /runOptions/runOn}
  - path: .vscode/mcp.json
  - {path: .vscode/launch.json, at_end: true}
  - path: .cursor/mcp.json
  - path: .cursor/hooks.json
  # The IDE rewrites this one all day. A key is a component's name, and that of an option or element in it.
  - path: .idea/workspace.xml
    at_end: true
    harmless_keys: [
      ChangeListManager.*, TaskManager.task, ProjectId.*, ProjectViewState.*, ProblemsViewState.*, ProjectColorInfo.*,
      RecentsManager.*, FileTemplateManagerImpl.RECENT_TEMPLATES, SpellCheckerSettings.*, Vcs.Log.Tabs.Properties.*,
      GitHubPullRequestSearchHistory.*, Git.Settings.RECENT_*, VcsManagerConfiguration.MESSAGE,
      VcsManagerConfiguration.LAST_COMMIT_MESSAGE, PropertiesComponent.keyToString.RunOnceActivity.*,
      PropertiesComponent.keyToString.git-widget-placeholder, PropertiesComponent.keyToString.last_opened_file_path,
      PropertiesComponent.keyToString.settings.editor.*, PropertiesComponent.keyToString.project.structure.*,
    ]
  - path: .idea/startup.xml
  - path: .idea/watcherTasks.xml
  - {path: .zed/tasks.json, automatic_at: /hooks}
  - path: .zed/settings.json
    harmless_keys: [
      tab_size, hard_tabs, soft_wrap, preferred_line_length, wrap_guides, show_wrap_guides, show_whitespaces,
      remove_trailing_whitespace_on_save, ensure_final_newline_on_save, file_scan_exclusions, file_types.*,
      inlay_hints.*, indent_guides.*, languages.*.tab_size, languages.*.hard_tabs, languages.*.soft_wrap,
      languages.*.preferred_line_length,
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
      $schema,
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

# Starting a task by hand is like typing its command, and the project's own code is not guarded. So of the files that
# such a task names, only scripts are guarded: those with one of these extensions, or with none.
script_extensions: [sh, bash, zsh, fish, ps1]

# These programs check, format or show the files that they are given, so naming a file to one does not guard it.
# An option's value is guarded, since it may be a plugin, unless the option is known to take none.
readers:
  programs: [
    ruff, black, isort, flake8, mypy, pyright, pylint, eslint, prettier, biome, stylelint, markdownlint,
    markdownlint-cli2, mdformat, cspell, codespell, typos, vale, yamllint, shellcheck, shfmt, hadolint, rustfmt, gofmt,
    goimports, clang-format, rubocop, glow, wc,
  ]
  plain_options: [--, --check, --fix, --write, --diff, --quiet, --strict, --verbose, --cache, -w]
  # What may come before such a program.
  launchers: [npx, bunx, uvx, yarn, pnpm exec, npm exec, uv run, poetry run, bundle exec, python -m, python3 -m]
  folders: [node_modules/.bin/, .venv/bin/, venv/bin/]

# Packages ship editors' settings by the hundred, and nobody opens them as projects.
# Repositories there are still guarded.
package_folders: [node_modules, site-packages, vendor, _deps]
