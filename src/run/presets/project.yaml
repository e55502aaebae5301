# Files in a project that a program outside the session would act on unasked.

# Shells and editors
- .envrc
- .vscode/tasks.json
- .vscode/settings.json
- .vscode/launch.json
- .vscode/mcp.json
- .idea/workspace.xml
- .idea/startup.xml
- .idea/watcherTasks.xml
- .zed/tasks.json
- .zed/settings.json
- .cursor/mcp.json
- .cursor/hooks.json
- .nvim.lua
- .exrc
- .dir-locals.el

# Claude Code
- .claude/settings.json
- .claude/settings.local.json
- .claude/hooks
- .mcp.json

# Codex
- .codex/config.toml
- .codex/hooks.json
- .codex/rules

# Gemini CLI
- .gemini/settings.json
- .gemini/.env
- .gemini/extensions
