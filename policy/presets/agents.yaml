- name: Claude Code
  command: claude
  installed_under: [/@anthropic-ai/claude-code, /claude/versions/]
  side_hosts: [downloads.claude.ai, raw.githubusercontent.com, github.com]
  telemetry: [statsig.anthropic.com, "*.ingest.us.sentry.io", http-intake.logs.us5.datadoghq.com,
    browser-intake-us5-datadoghq.com]

- name: Codex
  command: codex
  installed_under: [/@openai/codex]
  side_hosts: [github.com, api.github.com, codeload.github.com, raw.githubusercontent.com, persistent.oaistatic.com]
  telemetry: [ab.chatgpt.com, featureassets.org, prodregistryv2.org, statsigapi.net]

- name: Gemini CLI
  command: gemini
  installed_under: [/@google/gemini-cli]
  side_hosts: []
  telemetry: [play.googleapis.com]
