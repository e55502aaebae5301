- name: Claude Code
  command: claude
  installed_under: [/@anthropic-ai/claude-code, /claude/versions/]
  side_hosts: [downloads.claude.ai, raw.githubusercontent.com, github.com]
  telemetry: [statsig.anthropic.com, "*.ingest.us.sentry.io", http-intake.logs.us5.datadoghq.com,
    browser-intake-us5-datadoghq.com]
  # The first is the server through which it publishes artifacts. The second tests whether SSH to GitHub works.
  tried_at_start:
    - POST api.anthropic.com/api/artifacts/mcp
    - run `[a shell]` on github.com
    - run `git-upload-pack 'anthropics/claude-plugins-official.git'` on github.com
  login:
    client_id: 9d1c250a-e61b-44d9-88ed-5944d1962f5e
    token_url: https://platform.claude.com/v1/oauth/token
    revoke_url: https://platform.claude.com/v1/oauth/token/revoke
    overridden_by: ANTHROPIC_API_KEY
    key_service: anthropic
    bookkeeping: {at: PATCH api.anthropic.com/api/oauth/account/settings, fields: dismissed_claudeai_banners_delta}
    api:
      hosts: [api.anthropic.com, mcp-proxy.anthropic.com]
      shape: {prefix: sk-ant-oat01-, length: 108}
      harmless:
        - POST /v1/messages
        - POST /v1/messages/count_tokens
        - POST /v1/messages/evaluate_safeguards
        - POST /v1/messages/threads/*/messages
        - GET /v1/models/**
        # The account, its limits and its settings
        - GET /api/oauth/profile
        - GET /api/oauth/usage
        - GET|POST /api/oauth/validate
        - GET /api/oauth/claude_cli/roles
        - GET /api/oauth/account/settings
        - POST /api/oauth/account/grove_notice_viewed
        - GET /api/oauth/organizations/**
        - GET /api/organization/claude_code_first_token_date
        - GET /api/claude_cli*/**
        - GET /api/claude_code*/**
        - GET /api/directory/**
        - GET /api/frame/contract/*
        - GET /api/web/domain_info
        # Feature flags and usage reports
        - POST /api/eval/*
        - POST /api/eval-authed/*
        - POST /api/event_logging/**/batch
        - POST /api/claude_code/metrics
        # The account's connectors
        - GET /v1/mcp_servers
        - POST /api/oauth/organizations/*/mcp/connectors/list
        - GET|POST|DELETE mcp-proxy.anthropic.com/v1/mcp/**
      ask: [POST /api/claude_cli_feedback, PATCH /api/oauth/account/settings]
      deny: ["* /api/oauth/claude_cli/create_api_key", "* /api/oauth/organizations/*/sync/**"]

- name: Codex
  command: codex
  installed_under: [/@openai/codex]
  side_hosts: [github.com, api.github.com, codeload.github.com, raw.githubusercontent.com, persistent.oaistatic.com]
  telemetry: [ab.chatgpt.com, featureassets.org, prodregistryv2.org, statsigapi.net]
  login:
    client_id: app_EMoamEEZ73f0CkXaXp7hrann
    token_url: https://auth.openai.com/oauth/token
    revoke_url: https://auth.openai.com/oauth/revoke
    overridden_by: CODEX_API_KEY
    key_service: openai
    api:
      # A workspace may have a host of its own.
      hosts: [chatgpt.com, "*.chatgpt.com"]
      harmless:
        - GET|POST /backend-api/codex/responses/**
        - POST /backend-api/codex/alpha/search
        - POST /backend-api/codex/images/*
        - POST /backend-api/codex/memories/*
        - GET /backend-api/codex/models
        # The account, its limits and its settings
        - GET /backend-api/wham/accounts/check
        - GET /backend-api/wham/config/*
        - GET /backend-api/wham/profiles/me
        - GET /backend-api/wham/rate-limit-reset-credits
        - GET /backend-api/wham/security-setup
        - GET /backend-api/wham/settings/*
        - GET /backend-api/wham/usage/**
        - POST /backend-api/wham/usage/*/query
        - GET /backend-api/wham/workspace-messages
        # Feature flags and usage reports
        - GET|POST /backend-api/wham/statsig/bootstrap
        - POST /backend-api/codex/analytics-events/events
        # The account's plugins and connectors
        - GET /backend-api/plugins/**
        - GET /backend-api/ps/plugins/**
        - GET /backend-api/connectors/directory/*
        - GET|POST|DELETE /backend-api/ps/mcp
      ask:
        - POST /backend-api/wham/rate-limit-reset-credits/consume
        - POST /backend-api/ps/plugins/**
        - GET|POST /backend-api/wham/tasks/**

- name: Gemini CLI
  command: gemini
  installed_under: [/@google/gemini-cli]
  side_hosts: []
  telemetry: [play.googleapis.com]
  login:
    client_id: 681255809395-oo8ft2oprdrnp9e3aqf6av3hmdib135j.apps.googleusercontent.com
    token_url: https://oauth2.googleapis.com/token
    key_service: gemini
    api:
      # The token itself opens all of Google Cloud.
      hosts: [cloudcode-pa.googleapis.com, oauth2.googleapis.com, www.googleapis.com]
      shape: {prefix: ya29., length: 64}
      harmless:
        - POST cloudcode-pa.googleapis.com/v1internal:generateContent
        - POST cloudcode-pa.googleapis.com/v1internal:streamGenerateContent
        - POST cloudcode-pa.googleapis.com/v1internal:countTokens
        # The account, its limits and its settings
        - POST cloudcode-pa.googleapis.com/v1internal:loadCodeAssist
        - POST cloudcode-pa.googleapis.com/v1internal:onboardUser
        - GET cloudcode-pa.googleapis.com/v1internal/operations/**
        - POST cloudcode-pa.googleapis.com/v1internal:retrieveUserQuota
        - POST cloudcode-pa.googleapis.com/v1internal:fetchAdminControls
        - GET cloudcode-pa.googleapis.com/v1internal:getCodeAssistGlobalUserSetting
        - POST oauth2.googleapis.com/tokeninfo
        - GET www.googleapis.com/oauth2/v2/userinfo
        # Feature flags and usage reports
        - POST cloudcode-pa.googleapis.com/v1internal:listExperiments
        - POST cloudcode-pa.googleapis.com/v1internal:recordCodeAssistMetrics
      ask: POST cloudcode-pa.googleapis.com/v1internal:setCodeAssistGlobalUserSetting
