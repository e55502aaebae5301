# One entry a service. `docs/presets.md` explains the keys; `sources` are the pages that an entry was checked against.

# Code hosts

github:
  title: GitHub
  hosts: [github.com, api.github.com, uploads.github.com, raw.githubusercontent.com, lfs.github.com]
  storage_hosts: [codeload.github.com, objects.githubusercontent.com, release-assets.githubusercontent.com,
    github-cloud.githubusercontent.com, github-cloud.s3.amazonaws.com]
  env: [GITHUB_TOKEN, GH_TOKEN]
  shape: {prefix: ghp_, length: 40}
  prefixes: [ghp_, github_pat_, gho_, ghu_, ghs_, ghr_]
  git: {host: github.com, user: x-access-token}
  harmless:
    - POST /markdown
    - POST /markdown/raw
    - POST /repos/*/*/releases/generate-notes
    - POST /*/*/info/lfs/objects/batch
    - POST lfs.github.com/*/*/objects/*/verify
  ask:
    # An alert holds the secret that was found.
    - GET /repos/*/*/secret-scanning/alerts/**
    - GET /*/*/secret-scanning/alerts/**
    # With `?internal=true`, a codespace is described with the tokens of its tunnel.
    - GET /user/codespaces/*
  ask_fields: tempCloneToken
  mask:
    - fields: [connectAccessToken, managePortsAccessToken]
      at: ["* /**/codespaces", "POST|PATCH /**/codespaces/**"]
    # It clones a private repository, and may stand wherever a repository is described. Not under `contents`, which
    # returns the project's own files.
    - fields: temp_clone_token
      at: ["* /events", "* /installation/**", "* /issues", "* /networks/**", "* /notifications/**", "* /orgs/**",
        "* /organizations/**", "* /search/**", "* /teams/**", "* /user/**", "* /users/**", "* /repositories",
        "* /repos/*/*", "* /repositories/*", "* /repos/*/*/actions/**", "* /repos/*/*/check-suites/**",
        "* /repos/*/*/code-scanning/**", "* /repos/*/*/codespaces", "* /repos/*/*/commits/**", "* /repos/*/*/events",
        "* /repos/*/*/forks", "* /repos/*/*/generate", "* /repos/*/*/invitations/**", "* /repos/*/*/issues/**",
        "* /repos/*/*/notifications", "* /repos/*/*/pulls/**", "* /repositories/*/actions/**",
        "* /repositories/*/check-suites/**", "* /repositories/*/code-scanning/**", "* /repositories/*/codespaces",
        "* /repositories/*/commits/**", "* /repositories/*/events", "* /repositories/*/forks",
        "* /repositories/*/invitations/**", "* /repositories/*/issues/**", "* /repositories/*/notifications",
        "* /repositories/*/pulls/**"]
  deny:
    - DELETE /repos/*/*
    - DELETE /repositories/*
    - POST /repos/*/*/transfer
    - POST /repositories/*/transfer
    - PUT|POST|PATCH|DELETE /repos/*/*/branches/**/protection/**
    - PUT|POST|PATCH|DELETE /repositories/*/branches/**/protection/**
    - PUT|POST|DELETE /repos/*/*/rulesets/**
    - PUT|POST|DELETE /repositories/*/rulesets/**
    - PUT|POST|DELETE /orgs/*/rulesets/**
    - PUT|POST|DELETE /organizations/*/rulesets/**
    - PUT|POST|DELETE /enterprises/*/rulesets/**
    - PUT|DELETE /repos/*/*/environments/*
    - PUT|DELETE /repositories/*/environments/*
    - PUT|POST|DELETE /repos/*/*/environments/*/deployment-branch-policies/**
    - PUT|POST|DELETE /repositories/*/environments/*/deployment-branch-policies/**
    - DELETE /repos/*/*/environments/*/deployment_protection_rules/*
    - DELETE /repositories/*/environments/*/deployment_protection_rules/*
    - POST /repos/*/*/secret-scanning/push-protection-bypasses
    - POST /repositories/*/secret-scanning/push-protection-bypasses
    - DELETE /repos/*/*/immutable-releases
    - DELETE /repositories/*/immutable-releases
    - PUT|DELETE /orgs/*/settings/immutable-releases/**
    - PUT|DELETE /organizations/*/settings/immutable-releases/**
    - POST /repos/*/*/keys
    - POST /repositories/*/keys
    - POST /user/keys
    - POST /user/gpg_keys
    - POST /user/ssh_signing_keys
    - POST /app/installations/*/access_tokens
    - POST /app-manifests/*/conversions
    - POST /**/actions/runners/registration-token
    - POST /**/actions/runners/remove-token
    - POST /**/actions/runners/generate-jitconfig
    - POST|PATCH /applications/*/token/**
  deny_calls: [createBranchProtectionRule, updateBranchProtectionRule, deleteBranchProtectionRule,
    createRepositoryRuleset, updateRepositoryRuleset, deleteRepositoryRuleset, updateEnterpriseDeployKeySetting,
    updateEnterpriseMembersCanUpdateProtectedBranchesSetting, regenerateEnterpriseIdentityProviderRecoveryCodes,
    updateEnvironment, deleteEnvironment]
  sources:
    - https://www.npmjs.com/package/@octokit/openapi/v/24.0.0
    - https://www.npmjs.com/package/@octokit/graphql-schema/v/16.0.0
    - https://github.com/cli/cli/blob/02a82ebe23/pkg/cmd/root/help_topic.go
    - "https://github.com/github/docs/blob/01b12827d1/content/authentication/keeping-your-account-and-data-secure/\
      about-authentication-to-github.md"
    - https://github.com/github/docs/blob/02ac71cd67/data/reusables/actions/runner-essential-communications.md
    - https://github.com/git-lfs/git-lfs/issues/1897

gitlab:
  title: GitLab
  hosts: gitlab.com
  inject: [bearer, "header:private-token", "query:private_token", "query:access_token"]
  env: GITLAB_TOKEN
  shape: {prefix: glpat-, length: 26}
  prefixes: [glpat-, gloas-, gldt-, glrt-, glrtr-, glcbt-, glptt-, glagent-, glsoat-]
  git: {host: gitlab.com, user: oauth2}
  # One rule for each depth of subgroup: a leading ** would also match API paths that end in a file name.
  harmless:
    - POST /*/*.git/info/lfs/objects/batch
    - POST /*/*/*.git/info/lfs/objects/batch
    - POST /*/*/*/*.git/info/lfs/objects/batch
    - PUT /*/*.git/gitlab-lfs/objects/*/*
    - PUT /*/*/*.git/gitlab-lfs/objects/*/*
    - PUT /*/*/*/*.git/gitlab-lfs/objects/*/*
    - POST /api/v4/markdown
    - POST /api/v4/projects/*/ci/lint
  # Here and below, a last * also covers a format such as `.json`.
  ask:
    - GET /api/v4/*/*/variables*/**
    - GET /api/v4/projects/*/pipelines/*/variables*
    - GET /api/v4/projects/*/pipeline_schedules/*
    - GET /api/v4/projects/*/pipeline_schedules/*/variables*/**
    - GET /api/v4/projects/*/triggers*/**
    - GET /api/v4/projects/*/secure_files/*/download*
    - GET /api/v4/projects/*/terraform/state/**
    - GET /api/v4/**/packages/conan/*/users/authenticate*
    - GET /api/v4/application/settings*
    # It mints a token for the container registry, which may push.
    - GET /jwt/auth*
  mask:
    - fields: runners_token
      at: ["* /api/v4/projects*", "* /api/v4/projects/*", "* /api/v4/groups*", "* /api/v4/groups/*",
        "* /api/v4/*/*/projects*/**", "* /api/v4/users/*/*", "* /api/v4/projects/*/fork*/**",
        "POST|PUT /api/v4/projects/**", "POST|PUT /api/v4/groups/**"]
    # A token for the repository's large files. git-lfs sends the placeholder too, which Garita uses instead.
    - fields: Authorization
      at: POST /**/info/lfs/objects/batch*
  ask_fields: [ciVariables, manualVariables, variables, pipelineTriggers, ephemeralAuthenticationToken]
  deny:
    - DELETE /api/v4/projects/*
    - DELETE /api/v4/groups/*
    - PUT /api/v4/projects/*/transfer*
    - POST /api/v4/groups/*/transfer*
    - POST /api/v4/groups/*/projects/*
    - POST|PATCH|DELETE /api/v4/*/*/protected_branches*/**
    - POST|DELETE /api/v4/projects/*/protected_tags*/**
    - PUT /api/v4/projects/*/repository/branches/*/unprotect*
    - PUT /api/v4/projects/*/repository/branches/*/protect*
    - POST|PUT|DELETE /api/v4/*/*/protected_environments*/**
    - POST|PUT|DELETE /api/v4/*/*/push_rule*
    - PUT|DELETE /api/v4/*/*/approval_rules/*
    - PUT|DELETE /api/v4/projects/*/approval_settings/rules/*
    - PUT|DELETE /api/v4/projects/*/merge_requests/*/approval_rules/*
    - POST /api/v4/projects/*/approvals*
    - PUT /api/v4/*/*/merge_request_approval_setting*
    - PUT|DELETE /api/v4/projects/*/external_status_checks/*
    - PATCH|DELETE /api/v4/projects/*/packages/protection/rules/*
    - PATCH|DELETE /api/v4/projects/*/registry/protection/*/rules/*
    - PATCH|DELETE /api/v4/projects/*/terraform/state_protection_rules/*
    - PATCH /api/v4/projects/*/job_token_scope*
    - PUT /api/v4/*/*/security_settings*
    - PATCH /api/v4/**/disable_two_factor*
    - POST /api/v4/*/*/access_tokens*/**
    - POST /api/v4/groups/*/manage/resource_access_tokens/**
    - POST /api/v4/*/*/secrets_manager/access_token*
    - POST /api/v4/**/personal_access_tokens*/**
    - POST /api/v4/users/*/impersonation_tokens*
    - POST /api/v4/*/*/deploy_tokens*
    - POST|PUT /api/v4/projects/*/deploy_keys*/**
    - POST /api/v4/deploy_keys*
    - POST /api/v4/groups/*/ssh_certificates*
    - POST /api/v4/admin/ssh_certificates*
    - POST /api/v4/projects/*/triggers*
    - POST /api/v4/projects/*/cluster_agents/*/tokens*
    - POST /api/v4/user/keys*
    - POST /api/v4/user/gpg_keys*
    - POST /api/v4/user/runners*
    - POST /api/v4/users/*/keys*
    - POST /api/v4/users/*/gpg_keys*
    - POST /api/v4/user/applications*
    - POST /api/v4/applications*/**
    - POST /api/v4/runner_controllers/*/tokens*/**
    - POST /api/v4/**/runners/reset_registration_token*
    - POST /api/v4/runners/*/reset_authentication_token*
    - POST /api/v4/code_suggestions/direct_access*
    - POST /api/v4/ai/*/direct_access*
  deny_calls: ["personalAccessTokenCreate*", personalAccessTokenRotate, clusterAgentTokenCreate, runnerCreate,
    runnersRegistrationTokenReset, pipelineTriggerCreate, httpIntegrationResetToken, "branchRule*",
    updatePackagesProtectionRule, deletePackagesProtectionRule, "updateContainerProtection*",
    "deleteContainerProtection*"]
  sources:
    - https://github.com/gitlabhq/gitlabhq/blob/00726ccc3c/doc/api/rest/authentication.md
    - https://github.com/gitlabhq/gitlabhq/blob/017a6c129d/doc/security/tokens/_index.md
    - https://github.com/gitlabhq/gitlabhq/blob/04ac4180cb/lib/api/resource_access_tokens.rb
    - https://github.com/gitlabhq/gitlabhq/blob/1d20d43661/config/routes/git_http.rb
    - https://github.com/gitlabhq/gitlabhq/blob/0286e4c628/app/graphql/types/mutation_type.rb
    - https://github.com/gitlabhq/gitlabhq/blob/00726ccc3c/doc/auth/tokens/fine_grained_access_tokens_rest.md
    - https://github.com/gitlabhq/gitlabhq/blob/00726ccc3c/lib/api/lint.rb
    - https://github.com/gitlabhq/gitlabhq/blob/077b92f78b/lib/api/markdown.rb
    - https://github.com/gitlabhq/gitlabhq/blob/07a9524568/doc/editor_extensions/gitlab_cli/_index.md
    - https://github.com/gitlabhq/gitlabhq/blob/00726ccc3c/app/graphql/mutations/users/personal_access_tokens/create.rb
    - https://github.com/gitlabhq/gitlabhq/blob/3919ad7251/app/graphql/mutations/users/personal_access_tokens/rotate.rb

bitbucket:
  title: Bitbucket Cloud
  hosts: [bitbucket.org, api.bitbucket.org]
  env: BITBUCKET_TOKEN
  prefixes: ATCTT3x
  # The user of repository, project and workspace access tokens.
  git: {host: bitbucket.org, user: x-token-auth}
  harmless: POST bitbucket.org/*/*.git/info/lfs/objects/batch
  mask:
    - fields: password
      at: [GET /**/2.0/repositories/*/*/pipelines/*/steps, GET /**/2.0/repositories/*/*/pipelines/*/steps/*]
    - fields: private_key
      at: "* /**/2.0/repositories/*/*/pipelines_config/ssh/key_pair"
  deny:
    - DELETE /**/2.0/repositories/*/*
    - PUT|POST|DELETE /**/2.0/repositories/*/*/branch-restrictions/**
    - PUT|POST /**/2.0/repositories/*/*/deploy-keys/**
    - POST /**/2.0/workspaces/*/projects/*/deploy-keys
    - POST /**/2.0/users/*/ssh-keys
    - POST /**/2.0/users/*/gpg-keys
    - POST /**/2.0/repositories/*/*/pipelines-config/runners
  sources:
    - https://support.atlassian.com/ja/bitbucket-cloud/docs/using-project-access-tokens/
    - https://support.atlassian.com/bitbucket-cloud/docs/using-access-tokens/
    - https://github.com/git-lfs/git-lfs/blob/1bf2596146/docs/api/batch.md
    - https://developer.atlassian.com/cloud/bitbucket/rest/api-group-branch-restrictions/
    - https://developer.atlassian.com/cloud/bitbucket/rest/api-group-deployments/
    - https://developer.atlassian.com/cloud/bitbucket/rest/api-group-ssh/
    - https://developer.atlassian.com/cloud/bitbucket/rest/api-group-gpg/
    - https://www.npmjs.com/package/@coderabbitai/bitbucket/v/1.1.4

gitea:
  title: Gitea
  inject: [bearer, "query:token", "query:access_token"]
  env: GITEA_TOKEN
  shape: {length: 40}
  # Gitea ignores the user name when the password is a token.
  git: {user: oauth2}
  harmless:
    - POST /api/v1/markdown
    - POST /api/v1/markdown/raw
    - POST /*/*/info/lfs/objects/batch
    - PUT /*/*/info/lfs/objects/*/*
    - POST /*/*/info/lfs/verify
  deny:
    - DELETE /api/v1/repos/*/*
    - POST /api/v1/repos/*/*/transfer
    - POST|PATCH|DELETE /api/v1/repos/*/*/branch_protections/**
    - POST|PATCH|DELETE /api/v1/repos/*/*/tag_protections/**
    - POST /api/v1/repos/*/*/keys
    - POST /api/v1/user/keys
    - POST /api/v1/user/gpg_keys
    - POST /api/v1/admin/users
    - PATCH /api/v1/admin/users/*
    - POST /api/v1/admin/users/*/keys
    - POST /api/v1/users/*/tokens
    - POST|PATCH /api/v1/user/applications/oauth2/**
    - GET|POST /api/v1/**/runners/registration-token
  sources:
    - https://github.com/go-gitea/gitea/blob/132cfd7f56/docs/content/development/api-usage.en-us.md
    - https://github.com/go-gitea/gitea/blob/0bdc66cd70/routers/common/lfs.go
    - https://github.com/go-gitea/gitea/blob/ae0c7935eb/routers/api/v1/api.go
    - https://github.com/go-gitea/gitea/blob/00705da102/services/auth/basic.go
    - https://github.com/go-gitea/terraform-provider-gitea/blob/0e267d7589/gitea/provider.go

# Model APIs

anthropic:
  title: Anthropic
  hosts: api.anthropic.com
  inject: ["header:x-api-key", bearer]
  env: ANTHROPIC_API_KEY
  shape: {prefix: sk-ant-api03-, length: 108}
  prefixes: [sk-ant-, sk-ant-api03-, sk-ant-oat01-, sk-ant-admin01-]
  harmless:
    - POST /v1/messages
    - POST /v1/messages/count_tokens
    - POST /v1/messages/evaluate_safeguards
    - POST /v1/messages/threads/*/messages
    # Claude Code's feature flags and usage reports. It saves a refused report, and sends it again at every start.
    - POST /api/eval/*
    - POST /api/eval-authed/*
    - POST /api/event_logging/**/batch
    - POST /api/claude_code/metrics
  # A work item carries the credentials of its session.
  ask: [POST /v1/tunnels/*/reveal_token, GET /v1/environments/*/work, GET /v1/environments/*/work/*]
  deny:
    - POST|DELETE /v1/organizations/**
    - POST /v1/tunnels/*/rotate_token
    - POST /api/oauth/claude_cli/create_api_key
  sources:
    - https://pypi.org/project/anthropic/2.25.0/
    - https://www.npmjs.com/package/@anthropic-ai/claude-code/v/2.0.0

openai:
  title: OpenAI
  hosts: [api.openai.com, "*.api.openai.com"]
  env: [OPENAI_API_KEY, CODEX_API_KEY]
  shape: {prefix: sk-proj-, length: 56}
  prefixes: [sk-proj-, sk-svcacct-, sk-admin-]
  harmless: [GET|POST /v1/responses, POST /v1/responses/compact, POST /v1/responses/input_tokens,
    POST /v1/chat/completions, POST /v1/completions, POST /v1/embeddings, POST /v1/moderations,
    POST /v1/audio/speech, POST /v1/audio/transcriptions, POST /v1/audio/translations,
    POST /v1/images/generations, POST /v1/images/edits, POST /v1/images/variations]
  ask: GET /v1/organization/external_storage/**
  deny:
    - POST|DELETE /v1/organization/**
    - POST|DELETE /v1/projects/**/roles/**
    - POST /v1/realtime/**/client_secrets
    - POST /v1/realtime/sessions
    - POST /v1/realtime/transcription_sessions
    - POST /v1/chatkit/sessions
    - POST /v1/webhook_endpoints/*/rotate_secret
  sources:
    - https://pypi.org/project/openai/3.77.0/
    - https://developers.openai.com/codex/environment-variables

gemini:
  title: Google Gemini
  hosts: generativelanguage.googleapis.com
  inject: ["header:x-goog-api-key", "query:key", bearer]
  env: GEMINI_API_KEY
  shape: {prefix: AIza, length: 39}
  prefixes: AIza
  harmless:
    - POST /*/models/*:generateContent
    - POST /*/models/*:streamGenerateContent
    - POST /*/models/*:countTokens
    - POST /*/models/*:embedContent
    - POST /*/models/*:batchEmbedContents
    - POST /*/tunedModels/*:generateContent
    - POST /*/openai/chat/completions
    - POST /*/openai/embeddings
  deny: POST /*/auth_tokens
  sources:
    - "https://github.com/googleapis/googleapis/blob/1cb097eee9/google/ai/generativelanguage/v1/\
      generative_service.proto"
    - https://github.com/googleapis/python-genai/blob/04ea2cdcb2/google/genai/tokens.py
    - https://github.com/google-gemini/gemini-cli/blob/009b0d84de/docs/cli/authentication.md
    - https://pypi.org/project/google-genai/3.12.0/
    - https://github.com/google-gemini/api-examples/blob/09f7b4f4a4/rest/count_tokens.sh
    - https://github.com/google-gemini/cookbook/blob/05b617f8fc/quickstarts/Get_started_OpenAI_Compatibility.ipynb

mistral:
  title: Mistral AI
  hosts: api.mistral.ai
  env: MISTRAL_API_KEY
  harmless: [POST /v1/chat/completions, POST /v1/fim/completions, POST /v1/embeddings, POST /v1/moderations,
    POST /v1/ocr]
  ask: GET /v1/webhooks/*/signing-secret
  deny: [POST /v1/client/sessions, POST /v1/service-accounts, PUT|PATCH /v1/service-accounts/*/roles]
  sources:
    - https://github.com/mistralai/client-python/blob/12e50d17b1/src/mistralai/client.py
    - https://github.com/mistralai/client-python/blob/27be0a3296/src/mistralai/constants.py
    - https://pypi.org/project/mistralai/3.14.0/

groq:
  title: Groq
  hosts: api.groq.com
  env: GROQ_API_KEY
  shape: {prefix: gsk_, length: 56}
  prefixes: gsk_
  harmless: [POST /openai/v1/chat/completions, POST /openai/v1/responses, POST /openai/v1/embeddings,
    POST /openai/v1/audio/transcriptions, POST /openai/v1/audio/translations]
  sources:
    - https://github.com/groq/groq-python/blob/0681348f3b/src/groq/_client.py
    - https://github.com/groq/groq-python/blob/001bee494f/api.md
    - https://pypi.org/project/groq/1.7.0/
    - https://console.groq.com/docs/responses-api

openrouter:
  title: OpenRouter
  hosts: openrouter.ai
  env: OPENROUTER_API_KEY
  shape: {prefix: sk-or-v1-, length: 73}
  prefixes: sk-or-v1-
  harmless: [POST /api/v1/chat/completions, POST /api/v1/completions, POST /api/v1/responses, POST /api/v1/messages,
    POST /api/v1/embeddings]
  deny: [POST|PATCH /api/v1/keys/**, POST /api/v1/auth/keys/code, POST|PUT|PATCH|DELETE /api/v1/guardrails/**]
  sources:
    - https://github.com/OpenRouterTeam/typescript-sdk/blob/087c9e5030/src/lib/env.ts
    - https://github.com/OpenRouterTeam/typescript-sdk/blob/043d81e61b/src/funcs/apiKeysCreate.ts
    - https://github.com/OpenRouterTeam/typescript-sdk/blob/05d0255d2e/src/funcs/completionsGenerate.ts
    - https://pypi.org/project/openrouter/1.3.277/
    - https://openrouter.ai/docs/api/api-reference/anthropic-messages/create-messages.md

deepseek:
  title: DeepSeek
  hosts: api.deepseek.com
  inject: [bearer, "header:x-api-key"]
  env: DEEPSEEK_API_KEY
  shape: {prefix: sk-, length: 35}
  harmless: [POST /chat/completions, POST /v1/chat/completions, POST /anthropic/v1/messages]
  sources:
    - https://api-docs.deepseek.com/
    - https://api-docs.deepseek.com/zh-cn/
    - https://api-docs.deepseek.com/guides/anthropic_api/

xai:
  title: xAI
  hosts: api.x.ai
  env: XAI_API_KEY
  shape: {prefix: xai-, length: 84}
  harmless: [POST /v1/chat/completions, POST /v1/responses]
  deny: POST /v1/realtime/client_secrets
  sources:
    - https://docs.x.ai/api
    - https://docs.x.ai/developers/model-capabilities/text/generate-text
    - https://docs.x.ai/developers/model-capabilities/audio/ephemeral-tokens
    - https://pypi.org/project/xai-sdk/1.21.0/

together:
  title: Together AI
  hosts: [api.together.xyz, api.together.ai]
  env: TOGETHER_API_KEY
  prefixes: tgp_v1_
  harmless: [POST /v1/chat/completions, POST /v1/completions, POST /v1/embeddings, POST /v1/rerank]
  # A cluster is described with its kubeconfig.
  ask: [GET /v1/compute/clusters, GET /v1/compute/clusters/*]
  sources:
    - https://github.com/togethercomputer/together-python/blob/0613799635/src/together/constants.py
    - https://pypi.org/project/together/3.7.0/

cohere:
  title: Cohere
  hosts: [api.cohere.com, api.cohere.ai]
  env: CO_API_KEY
  harmless: [POST /v2/chat, POST /v2/embed, POST /v2/rerank, POST /v1/chat, POST /v1/embed, POST /v1/rerank,
    POST /v1/classify, POST /v1/tokenize, POST /v1/detokenize]
  sources:
    - https://github.com/cohere-ai/cohere-python/blob/047e2cbae4/src/cohere/environment.py
    - https://github.com/cohere-ai/cohere-python/blob/010fa5c388/README.md
    - https://pypi.org/project/cohere/7.4.0/

huggingface:
  title: Hugging Face
  hosts: [huggingface.co, router.huggingface.co]
  storage_hosts: ["*.xethub.hf.co", "*.xethub-eu.hf.co", cdn-lfs.hf.co, cdn-lfs-us-1.hf.co, cdn-lfs-eu-1.hf.co,
    "*.cdn.hf.co", "*.*.cdn.hf.co", "*.*.*.cdn.hf.co"]
  env: HF_TOKEN
  shape: {prefix: hf_, length: 37}
  prefixes: hf_
  harmless:
    - POST router.huggingface.co/v1/chat/completions
    - POST router.huggingface.co/v1/responses
    - POST huggingface.co/api/*/*/*/paths-info/*
    - POST huggingface.co/*/*.git/info/lfs/objects/batch
    - POST huggingface.co/datasets/*/*.git/info/lfs/objects/batch
    - POST huggingface.co/spaces/*/*.git/info/lfs/objects/batch
  # Every upload needs this short-lived token, so it is not denied.
  ask: GET /api/**/xet-write-token/**
  sources:
    - https://github.com/huggingface/hub-docs/blob/89ff906ad0/docs/xet/auth.md
    - https://github.com/huggingface/hub-docs/blob/42685d2db1/docs/inference-providers/guides/gpt-oss.md
    - https://pypi.org/project/huggingface-hub/2.9.0/
    - https://huggingface.co/.well-known/meta.json

perplexity:
  title: Perplexity
  hosts: api.perplexity.ai
  env: PERPLEXITY_API_KEY
  shape: {prefix: pplx-, length: 53}
  prefixes: pplx-
  harmless: [POST /chat/completions, POST /async/chat/completions, POST /search]
  deny: POST /generate_auth_token
  sources:
    - https://github.com/perplexityai/perplexity-py/blob/03236e68d4/api.md
    - https://github.com/perplexityai/modelcontextprotocol/blob/04c5155cad/README.md
    - https://pypi.org/project/perplexityai/0.46.1/
    - https://docs.perplexity.ai/api-reference/generate-auth-token-post

# Registries

npm:
  title: npm
  hosts: registry.npmjs.org
  env: [NPM_TOKEN, NODE_AUTH_TOKEN]
  lines:
    NPM_CONFIG_GLOBALCONFIG: "//{host}/:_authToken={placeholder}"
  shape: {prefix: npm_, length: 40}
  prefixes: npm_
  harmless: [POST /-/npm/v1/security/advisories/bulk, POST /-/npm/v1/security/audits/quick]
  # `access` makes a package public, or lets it be published without a second factor.
  deny: [POST /-/npm/v1/tokens/**, POST /-/npm/v1/user, POST /-/package/**/trust, POST /-/package/**/access]
  sources:
    - https://github.com/npm/npm-profile/blob/077cc7a4ef/lib/index.js
    - https://github.com/npm/cli/blob/07b9603374/docs/lib/content/commands/npm-audit.md
    - "https://github.com/npm/documentation/blob/061eb1fe28/content/integrations/\
      integrating-npm-with-external-services/using-private-packages-in-a-ci-cd-workflow.mdx"
    - https://www.npmjs.com/package/@npmcli/arborist/v/6.5.1
    - https://www.npmjs.com/package/npm/v/11.21.3

pypi:
  title: PyPI
  hosts: upload.pypi.org
  inject: "basic:__token__"
  env: [TWINE_PASSWORD, UV_PUBLISH_TOKEN]
  extra_env: {TWINE_USERNAME: __token__}
  shape: {prefix: pypi-, length: 64}
  prefixes: pypi-AgE
  sources:
    - https://github.com/pypa/twine/blob/08f76abb05/docs/index.rst
    - https://github.com/astral-sh/uv/blob/09422ad869/docs/guides/package.md
    - https://github.com/pypi/warehouse/blob/01bb4778e4/docs/user/trusted-publishers/using-a-publisher.md

crates:
  title: crates.io
  hosts: crates.io
  env: CARGO_REGISTRY_TOKEN
  shape: {prefix: cio, length: 35}
  deny: [PUT /api/v1/me/tokens, POST /api/v1/trusted_publishing/*_configs]
  sources:
    - https://github.com/rust-lang/crates.io/blob/01e32c47cc/src/router.rs
    - https://github.com/rust-lang/cargo/blob/0a7fbf5285/src/doc/src/reference/registry-authentication.md

rubygems:
  title: RubyGems.org
  hosts: rubygems.org
  env: GEM_HOST_API_KEY
  shape: {prefix: rubygems_, length: 57}
  prefixes: rubygems_
  # `gem signin` makes its key here, in older versions by GET.
  ask: "* /api/v1/api_key*"
  deny: [POST /api/v1/gems/*/trusted_publishers*, POST /api/v1/oidc/api_key_roles/*/assume_role*]
  sources:
    - https://github.com/rubygems/rubygems.org/blob/0075acf307/config/routes.rb
    - https://github.com/rubygems/guides/blob/023bd812bb/api-key-scopes.md
    - https://github.com/rubygems/rubygems/blob/00a8027827/lib/rubygems/commands/push_command.rb
    - https://github.com/rubygems/rubygems/blob/004eadb0c5/lib/rubygems/gemcutter_utilities.rb

# Clouds

aws:
  title: Amazon Web Services
  # Not `*.*.*.amazonaws.com`: customers run their own code under such names as ID.execute-api.REGION, and would see
  # the key's id and the session token. Nothing under api.aws is a customer's.
  hosts: [
    "*.amazonaws.com", "*.*.amazonaws.com", "*.s3.*.amazonaws.com", "*.api.aws", "*.*.api.aws", "*.*.*.api.aws",
    "*.*.*.*.api.aws",
    # A resource, an account or a part of the service comes first.
    "*.dualstack.*.amazonaws.com", "*.s3-fips.*.amazonaws.com", "*.s3-control.*.amazonaws.com",
    "*.s3-control-fips.*.amazonaws.com", "*.s3-accesspoint.*.amazonaws.com", "*.s3-accesspoint-fips.*.amazonaws.com",
    "*.s3-object-lambda.*.amazonaws.com", "*.s3-object-lambda-fips.*.amazonaws.com", "*.ddb.*.amazonaws.com",
    "*.search-ddb.*.amazonaws.com", "*.streams-ddb.*.amazonaws.com", "*.control-kinesis.*.amazonaws.com",
    "*.control-kinesis-fips.*.amazonaws.com", "*.data-kinesis.*.amazonaws.com", "*.data-kinesis-fips.*.amazonaws.com",
    "*.sagemaker.*.amazonaws.com", "*.sagemaker-fips.*.amazonaws.com", "*.geo.*.amazonaws.com",
    "*.geo-fips.*.amazonaws.com", "*.neptune-graph.*.amazonaws.com", "*.neptune-graph-fips.*.amazonaws.com",
    "*.s3-accelerate.dualstack.amazonaws.com", "*.*.neptune-graph.amazonaws.com", "*.*.dualstack.*.amazonaws.com",
    "*.*.geo.*.amazonaws.com", "*.*.geo-fips.*.amazonaws.com", "*.*.iot.*.amazonaws.com",
    "*.*.iot-fips.*.amazonaws.com", "*.*.control-kinesis.*.amazonaws.com", "*.*.control-kinesis-fips.*.amazonaws.com",
    "*.*.data-kinesis.*.amazonaws.com", "*.*.data-kinesis-fips.*.amazonaws.com",
    # A fixed word comes first.
    admin.*.*.amazonaws.com, api.*.*.amazonaws.com, api-fulfill.*.*.amazonaws.com, catalog.*.*.amazonaws.com,
    controlplane.*.*.amazonaws.com, data.*.*.amazonaws.com, data-ats.*.*.amazonaws.com, dataplane.*.*.amazonaws.com,
    datatransformation.*.*.amazonaws.com, entitlement.*.*.amazonaws.com, env.*.*.amazonaws.com,
    fips.*.*.amazonaws.com, greengrass-ats.*.*.amazonaws.com, ingest.*.*.amazonaws.com, management.*.*.amazonaws.com,
    metering.*.*.amazonaws.com, models.*.*.amazonaws.com, models-fips.*.*.amazonaws.com, monitor.*.*.amazonaws.com,
    ops.*.*.amazonaws.com, participant.*.*.amazonaws.com, portal.*.*.amazonaws.com, query.*.*.amazonaws.com,
    runtime.*.*.amazonaws.com, runtime-fips.*.*.amazonaws.com, scheduling.*.*.amazonaws.com,
    sms-voice.*.*.amazonaws.com, streams.*.*.amazonaws.com,
    cp.*.*.amazonaws.com, dp.*.*.amazonaws.com, streaming.*.*.amazonaws.com]
  inject: aws
  env: AWS_ACCESS_KEY_ID
  shape: {prefix: AKIA, length: 20}
  prefixes: [AKIA, ASIA]
  # Model calls. A model's id may be an ARN, which holds slashes. These hosts are exact, since other services would
  # ignore the path and act on a name in the request.
  harmless:
    - POST bedrock-runtime*.*.amazonaws.com.**/model/**/invoke*
    - POST bedrock-runtime*.*.amazonaws.com.**/model/**/converse*
    - POST bedrock-runtime*.*.amazonaws.com.**/model/**/count-tokens
    - POST bedrock-runtime*.*.amazonaws.com.**/openai/v1/chat/completions
    - POST bedrock-runtime*.*.api.aws.**/model/**/invoke*
    - POST bedrock-runtime*.*.api.aws.**/model/**/converse*
    - POST bedrock-runtime*.*.api.aws.**/model/**/count-tokens
    - POST bedrock-runtime*.*.api.aws.**/openai/v1/chat/completions
    - POST bedrock-mantle.*.api.aws/**/v1/chat/completions
    - POST bedrock-mantle.*.api.aws/**/v1/responses
    - POST bedrock-mantle.*.api.aws/anthropic/v1/messages
    - POST bedrock-mantle.*.api.aws/anthropic/v1/messages/count_tokens
  # A service answers under several names (FIPS, dual-stack), so a rule gives only the start of its host, or no host.
  ask:
    # Temporary credentials and login links
    - GET account-access-runtime*.**/access/credentials
    - GET athena*.**/sessions/*/endpoint
    - GET connect*.**/user/federate/*
    - GET datazone*.**/v2/domains/*/environments/*/credentials
    - GET emr-serverless*.**/applications/*/sessions/*/endpoint
    - GET finspace-api*.**/credentials/programmatic
    - GET portal.sso*.**/federation/credentials
    - GET quicksight*.**/accounts/*/**/*embed-url
    - GET /2023-10-12/farms/**/*-roles
    - GET /v20180820/accessgrantsinstance/dataaccess
    # Environment variables
    - GET amplify*.**/apps
    - GET amplify*.**/apps/*
    - GET amplify*.**/apps/*/branches
    - GET amplify*.**/apps/*/branches/*
    - GET amplify*.**/apps/*/environments/*/environment-variables
    - GET appsync*.**/v1/apis/*/environmentVariables
    - GET bedrock-agentcore-control*.**/harnesses/*
    - GET bedrock-agentcore-control*.**/runtimes/*
    - GET gameliftstreams*.**/streamgroups/*/stream*/*
    - GET *.iotsitewise*.**/workspaces/*/pipelines/*
    - GET *.iotsitewise*.**/workspaces/*/pipelines/*/executions/*
    - GET *.iotsitewise*.**/workspaces/*/tasks/*
    - GET /2015-03-31/functions/**
    - GET /2025-03-07/web-functions/*/revisions/*
    - GET /2025-09-09/microvm-images/*/versions/**
    # Keys, passwords, and URLs that work with no other credential
    - GET admin.wickr*.**/networks/*/oidc
    - GET admin.wickr*.**/networks/*/tdf
    - GET amplify*.**/apps/*/webhooks
    - GET amplify*.**/branches/api-keys/**
    - GET amplify*.**/webhooks/*
    - GET api.iotmanagedintegrations*.**/managed-things/*
    - GET api.thinclient*.**/environments/**
    - GET apigateway*.**/apikeys/**
    - GET apigateway*.**/usageplans/*/keys/**
    - GET appsync*.**/v1/apis/*/apikeys
    - GET backup-external*.**/appliances/activation-credentials/*
    - GET chime*.**/accounts/*/bots/**
    - GET cp.aidevops*.**/v1/services/*
    - GET cp.metadata.geo*.**/metadata/v0/keys/*
    - GET datazone*.**/v2/domains/*/connections/**
    - GET dataexchange*.**/v1/data-sets/*/revisions/*/assets/**
    - GET dataexchange*.**/v1/jobs/**
    - GET gameliftstreams*.**/streamurls
    - GET iot*.**/rules/*
    - GET managedblockchain*.**/accessors/*
    - GET medialive*.**/prod/channels/*
    - GET mediapackage*.**/channels/**
    - GET meetings-chime*.**/meetings/*/attendees/**
    - GET models-v2-lex*.**/bots/**/botrecommendations/*
    - GET pca-connector-scep*.**/challengePasswords/*
    - GET pinpoint*.**/v1/apps/*/channels/baidu
    - GET pinpoint*.**/v1/apps/*/channels/gcm
    - GET quicksight*.**/accounts/*/asset-bundle-import-jobs/*
    - GET route53globalresolver*.**/tokens/*
    - GET runtime.health-agent*.**/domain/*/patient-insights-job/*
    - GET /eks-anywhere-subscriptions/**
  # CodeArtifact names its calls by path.
  deny: POST /v1/authorization-token
  # Not `ec2:Describe*`, which would cover user data and the pre-shared keys of VPN connections.
  harmless_calls: [
    "acm:DescribeCertificate", "acm:List*",
    "autoscaling:DescribeAutoScaling*", "autoscaling:DescribePolicies", "autoscaling:DescribeScalingActivities",
    "cloudformation:Describe*", "cloudformation:List*", "cloudformation:GetTemplateSummary",
    "cloudformation:ValidateTemplate",
    "cloudtrail:Describe*", "cloudtrail:List*", "cloudtrail:LookupEvents",
    "dynamodb:Describe*", "dynamodb:List*", "dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query",
    "dynamodb:Scan",
    "ec2:DescribeAccountAttributes", "ec2:DescribeAddresses*", "ec2:DescribeAvailabilityZones", "ec2:DescribeImage*",
    "ec2:DescribeInstances", "ec2:DescribeInstanceStatus", "ec2:DescribeInstanceType*", "ec2:DescribeInternetGateways",
    "ec2:DescribeKeyPairs", "ec2:DescribeLaunchTemplates", "ec2:DescribeNatGateways", "ec2:DescribeNetwork*",
    "ec2:DescribeRegions", "ec2:DescribeRouteTables", "ec2:DescribeSecurityGroup*", "ec2:DescribeSnapshot*",
    "ec2:DescribeSubnets", "ec2:DescribeTags", "ec2:DescribeTransitGateway*", "ec2:DescribeVolume*", "ec2:DescribeVpc*",
    "ecr:Describe*", "ecr:List*", "ecr:BatchGetImage",
    "ecs:DescribeClusters", "ecs:DescribeServices", "ecs:DescribeTasks", "ecs:List*",
    "elasticache:Describe*", "elasticache:List*",
    "elasticloadbalancing:DescribeLoadBalancer*", "elasticloadbalancing:DescribeTarget*",
    "elasticloadbalancing:DescribeTags",
    "events:DescribeEventBus", "events:DescribeRule", "events:List*",
    "iam:List*", "iam:GetAccountSummary", "iam:GetGroup*", "iam:GetInstanceProfile", "iam:GetPolicy*", "iam:GetRole*",
    "iam:GetUser*", "iam:Simulate*",
    "kinesis:Describe*", "kinesis:List*",
    "kms:DescribeKey", "kms:GetKeyPolicy", "kms:GetKeyRotationStatus", "kms:List*",
    "logs:Describe*", "logs:List*", "logs:FilterLogEvents", "logs:GetLogEvents", "logs:GetQueryResults",
    "monitoring:Describe*", "monitoring:List*", "monitoring:GetMetric*",
    "organizations:Describe*", "organizations:List*",
    "rds:Describe*", "rds:List*",
    "s3:CreateMultipartUpload", "s3:UploadPart",
    "secretsmanager:DescribeSecret", "secretsmanager:List*",
    "sns:GetTopicAttributes", "sns:List*",
    "sqs:GetQueueAttributes", "sqs:GetQueueUrl", "sqs:List*",
    "ssm:DescribeInstanceInformation", "ssm:DescribeParameters", "ssm:ListTagsForResource",
    "states:DescribeStateMachine", "states:List*",
    "sts:GetCallerIdentity"]
  deny_calls: [
    "ecr:GetAuthorizationToken",
    "iam:CreateAccessKey", "iam:CreateLoginProfile", "iam:UpdateLoginProfile", "iam:CreateServiceSpecificCredential",
    "iam:ResetServiceSpecificCredential", "iam:UploadSSHPublicKey", "iam:UploadSigningCertificate",
    "iam:DeactivateMFADevice",
    "redshift:GetClusterCredentials*", "redshift-serverless:GetCredentials",
    "s3:CreateSession",
    "ssm:GetAccessToken",
    "sts:AssumeRole*", "sts:AssumeRoot", "sts:GetDelegatedAccessToken", "sts:GetFederationToken",
    "sts:GetScopedCredentials", "sts:GetSessionToken", "sts:GetWebIdentityToken"]
  sources: https://pypi.org/project/botocore/1.45.11/

gcp:
  title: Google Cloud
  # Not `*.googleapis.com`, which would take in the hosts at which Gemini's clients log in and work.
  hosts: [aiplatform.googleapis.com, apikeys.googleapis.com, artifactregistry.googleapis.com, bigquery.googleapis.com,
    cloudbuild.googleapis.com, cloudfunctions.googleapis.com, cloudresourcemanager.googleapis.com,
    compute.googleapis.com, container.googleapis.com, dns.googleapis.com, firestore.googleapis.com, iam.googleapis.com,
    iamcredentials.googleapis.com, logging.googleapis.com, monitoring.googleapis.com, pubsub.googleapis.com,
    run.googleapis.com, secretmanager.googleapis.com, serviceusage.googleapis.com, sqladmin.googleapis.com,
    storage.googleapis.com]
  env: [CLOUDSDK_AUTH_ACCESS_TOKEN, GOOGLE_OAUTH_ACCESS_TOKEN]
  shape: {prefix: ya29., length: 64}
  prefixes: ya29.
  harmless:
    - POST logging.googleapis.com/v2/entries:list
    - POST cloudresourcemanager.googleapis.com/*/*/*:getIamPolicy
    - POST cloudresourcemanager.googleapis.com/*/*/*:testIamPermissions
    - POST *.googleapis.com/*/projects/*/locations/*/publishers/*/models/*:generateContent
    - POST *.googleapis.com/*/projects/*/locations/*/publishers/*/models/*:streamGenerateContent
    - POST *.googleapis.com/*/projects/*/locations/*/publishers/*/models/*:countTokens
    - POST *.googleapis.com/*/projects/*/locations/*/publishers/*/models/*:rawPredict
    - POST *.googleapis.com/*/projects/*/locations/*/publishers/*/models/*:streamRawPredict
  ask:
    - GET /*/projects/**/secrets/*/versions/*:access
    - GET /*/projects/*/locations/*/keys/*/keyString
    - GET /*/projects/*/locations/*/oauthClients/*/credentials/**
    - GET aiplatform.googleapis.com/**/*:download
    - GET aiplatform.googleapis.com/*/vertexExpress:retrieveExpressProject
  mask:
    - fields: [accessToken, apiKey, apiKeyString, credential, idToken]
      at: GET aiplatform.googleapis.com/**
    - fields: apiKey
      at: "* cloudbuild.googleapis.com/**"
    - fields: sharedSecret
      at: "* compute.googleapis.com/**/vpnTunnels/**"
    - fields: [clientKey, password, rootPassword, privateKeyPassword, pvkPassword]
      at: ["* container.googleapis.com/**", "* sqladmin.googleapis.com/**",
        "* monitoring.googleapis.com/**/uptimeCheckConfigs/**"]
  deny:
    - POST /*/projects/*/serviceAccounts/*/keys
    - POST /*/projects/*/serviceAccounts/*/keys:upload
    - POST /*/projects/*/serviceAccounts/*:generateAccessToken
    - POST /*/projects/*/serviceAccounts/*:generateIdToken
    - POST /*/projects/*/serviceAccounts/*:signBlob
    - POST /*/projects/*/serviceAccounts/*:signJwt
    - POST /*/projects/*/locations/*/oauthClients/*/credentials
    - POST apikeys.googleapis.com/*/projects/*/locations/*/keys
    - POST /storage/*/projects/*/hmacKeys
  sources:
    - https://pypi.org/project/google-api-python-client/2.204.1/
    - "https://github.com/hashicorp/terraform-provider-google/blob/05e5c00be1/website/docs/guides/\
      provider_reference.html.markdown"
    - https://github.com/googleapis/google-cloud-python/issues/15199

digitalocean:
  title: DigitalOcean
  hosts: api.digitalocean.com
  env: [DIGITALOCEAN_ACCESS_TOKEN, DIGITALOCEAN_TOKEN]
  shape: {prefix: dop_v1_, length: 71}
  prefixes: [dop_v1_, doo_v1_, dor_v1_]
  # A database is described with its passwords.
  ask:
    - GET /v2/databases/**
    - GET /v2/kubernetes/clusters/*/kubeconfig
    - GET /v2/kubernetes/clusters/*/credentials
    - GET /v2/**/docker-credentials
    - GET /v2/vector-databases/*/credentials
    - GET /v2/functions/namespaces
    - GET /v2/functions/namespaces/*
    - GET /v2/partner_network_connect/attachments/*/*_key
  deny:
    - POST /v2/spaces/keys
    - POST /v2/functions/namespaces/*/keys
    - POST /v2/databases/*/users/*/reset_auth
    - POST /v2/dedicated-inferences/*/tokens
    - POST /v2/gen-ai/**/api_keys
    - PUT /v2/gen-ai/**/api_keys/*/regenerate
    - POST /v2/agents/triggers/*/rotate-secret
  sources:
    - https://github.com/digitalocean/terraform-provider-digitalocean/blob/2ac71bf121/docs/index.md
    - https://github.com/digitalocean/godo/blob/5077ab657b/spaces_keys.go
    - "https://github.com/digitalocean/openapi/blob/03a27af7a6/specification/resources/registry/examples/curl/\
      get_docker_credentials.yml"
    - https://pypi.org/project/pydo/0.44.0/

cloudflare:
  title: Cloudflare
  hosts: api.cloudflare.com
  env: CLOUDFLARE_API_TOKEN
  shape: {length: 40}
  harmless:
    - POST /client/v4/accounts/*/ai/run/**
    - POST /client/v4/accounts/*/workers/observability/telemetry/query
  ask:
    - GET /client/v4/accounts/*/cfd_tunnel/*/token
    - GET /client/v4/accounts/*/warp_connector/*/token
    - GET /client/v4/accounts/*/pages/projects/*/upload-token
    - POST /client/v4/accounts/*/containers/registries/*/credentials
    - GET /client/v4/accounts/*/challenges/widgets/*
    - GET /client/v4/accounts/*/cws/basic-auth-credentials/**
    - GET /client/v4/accounts/*/images/v1/keys/**
    - GET /client/v4/accounts/*/moq/relays/*/tokens/**
    - GET /client/v4/accounts/*/realtime/kit/*/livestreams/**
    - GET /client/v4/accounts/*/realtime/kit/*/meetings/**
    - GET /client/v4/accounts/*/realtime/kit/*/recordings/**
    - GET /client/v4/accounts/*/secondary_dns/tsigs/**
    - GET /client/v4/accounts/*/stream/live_inputs/*
    - GET /client/v4/accounts/*/stream/live_inputs/*/outputs
    - GET /client/v4/accounts/*/stream/webhook
    - GET /client/v4/*/*/access/apps
    - GET /client/v4/*/*/access/apps/*
    - GET /client/v4/*/*/access/identity_providers
    - GET /client/v4/*/*/access/identity_providers/*
  mask:
    - fields: license_key
      at: GET /client/v4/accounts/*/magic/connectors/**
    - fields: private_key
      at: GET /client/v4/zones/*/origin_tls_client_auth/**
  deny:
    - POST|PUT /client/v4/user/tokens/**
    - POST|PUT /client/v4/accounts/*/tokens/**
    - POST /client/v4/*/*/access/service_tokens/**
    - POST /client/v4/accounts/*/r2/temp-access-credentials
    - POST /client/v4/accounts/*/oauth_clients
    - POST /client/v4/accounts/*/oauth_clients/*/rotate_secret
    - POST /client/v4/accounts/*/challenges/widgets/*/rotate_secret
    - POST /client/v4/accounts/*/moq/relays/*/tokens
    - POST /client/v4/accounts/*/mnm/vpc-flows/token
  sources: https://pypi.org/project/cloudflare/5.11.0/

hetzner:
  title: Hetzner Cloud
  hosts: [api.hetzner.cloud, api.hetzner.com]
  env: HCLOUD_TOKEN
  shape: {length: 64}
  deny:
    - POST /v1/**/actions/change_protection
    - POST /v1/**/actions/reset_*password
    - POST /v1/servers/*/actions/enable_rescue
    - POST /v1/servers/*/actions/request_console
  sources:
    - https://github.com/hetznercloud/terraform-provider-hcloud/blob/86933e9d3e/docs/index.md
    - https://github.com/hetznercloud/cli/blob/0110707908/internal/cmd/context/create.go
    - https://pypi.org/project/hcloud/2.27.0/

kubernetes:
  title: Kubernetes
  env: KUBE_TOKEN
  files:
    KUBECONFIG: |
      apiVersion: v1
      kind: Config
      current-context: "{name}"
      clusters: [{name: "{name}", cluster: {server: "https://{host}", certificate-authority: ca.pem}}]
      users: [{name: "{name}", user: {token: "{placeholder}"}}]
      contexts: [{name: "{name}", context: {cluster: "{name}", user: "{name}"}}]
  harmless:
    - POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews
    - POST /apis/authorization.k8s.io/v1/selfsubjectrulesreviews
    - POST /apis/authentication.k8s.io/v1/selfsubjectreviews
  ask:
    - GET /api/v1/secrets
    - GET /api/v1/namespaces/*/secrets/**
    - GET /api/v1/watch/secrets
    - GET /api/v1/watch/namespaces/*/secrets/**
    - GET /api/v1/nodes/*/proxy/**
    - GET /api/v1/namespaces/*/*/*/proxy/**
    - GET /api/v1/namespaces/*/pods/*/exec
    - GET /api/v1/namespaces/*/pods/*/attach
    - GET /api/v1/namespaces/*/pods/*/portforward
  deny:
    - POST /api/v1/namespaces/*/serviceaccounts/*/token
    - PUT|PATCH /apis/certificates.k8s.io/*/certificatesigningrequests/*/approval
  sources:
    - https://github.com/kubernetes/kubernetes/blob/0846e7c24e/api/discovery/api__v1.json
    - https://github.com/kubernetes/kubernetes/blob/94341df30b/api/discovery/apis__authorization.k8s.io__v1.json
    - https://github.com/kubernetes/website/blob/037ed19f7a/content/en/docs/concepts/security/rbac-good-practices.md
    - https://github.com/hashicorp/terraform-provider-kubernetes/blob/1e9b0d0d0e/docs/index.md

# Deploy platforms

vercel:
  title: Vercel
  hosts: api.vercel.com
  env: VERCEL_TOKEN
  prefixes: vcp_
  # An uploaded file does nothing until a deployment names it.
  harmless: [POST /v2/files, POST /v8/artifacts]
  ask:
    - GET /*/env/**
    - GET /*/projects/*/env/**
    - GET /*/projects/*/feature-flags/sdk-keys
    - GET /*/*-config/*/token*/**
    - GET /**/*drains/**
    - GET /**/storage/stores/*
  # The CLI reads the project before nearly everything that it does.
  mask:
    - fields: [deployHooks, protectionBypass]
      at: ["* /**/projects/**", "* /**/aliases/**"]
    - fields: [deploymentSecret, prevWebhookUrl, protectionBypass, secret, sysToken, webhookUrl]
      at: GET /*/events
  deny:
    # A deploy hook deploys even on a GET, and needs no credential.
    - "* /**/integrations/deploy/**"
    - POST /**/projects/*/deploy-hooks
    - POST /**/user/tokens
    - POST /api-keys
    - POST /*/projects/*/token
    - POST /*/*-config/*/token
    - PUT /*/projects/*/feature-flags/sdk-keys
    - POST /*/installations/*/credentials/rotate
    - POST /*/kms/issuers/*/sign/token
    - PATCH /**/protection-bypass
    - POST /*/security/firewall/bypass
  sources:
    - https://www.npmjs.com/package/@vercel/sdk/v/1.28.35
    - https://www.npmjs.com/package/vercel/v/64.0.2

netlify:
  title: Netlify
  hosts: api.netlify.com
  env: NETLIFY_AUTH_TOKEN
  shape: {prefix: nfp_, length: 40}
  prefixes: [nfp_, nfc_, nfo_]
  ask:
    - GET /api/v1/accounts/*/env*/**
    - GET /api/v1/**/sites/*/env*
    - GET /api/v1/*/*/ai-gateway/token*
    - GET /api/v1/sites/*/build_hooks*/**
    - GET /api/v1/sites/*/dev_server_hooks*/**
    - GET /api/v1/sites/*/agent_runner_hooks*/**
    - GET /api/v1/sites/*/database*
    - GET /api/v1/sites/*/database/branch*/**
  mask:
    - fields: [access_token, deploy_hook, password]
      at: ["* /api/v1/sites*", "* /api/v1/sites/*", "* /api/v1/*/sites*", "PUT /api/v1/sites/*/unlink_repo*"]
  # A hook's URL works without any other credential.
  deny:
    - POST /api/v1/deploy_keys*
    - POST /api/v1/sites/*/build_hooks*
    - POST /api/v1/sites/*/dev_server_hooks*
    - POST /api/v1/sites/*/agent_runner_hooks*
  sources:
    - https://www.npmjs.com/package/@netlify/open-api/v/2.63.1
    - https://github.com/netlify/cli/blob/0287c9d277/src/utils/command-helpers.ts
    - https://answers.netlify.com/t/change-to-the-netlify-authentication-token-format/106146

fly:
  title: Fly.io
  hosts: [api.fly.io, api.machines.dev]
  env: [FLY_API_TOKEN, FLY_ACCESS_TOKEN]
  # flyctl drops an `fm2_` token that it cannot decode.
  shape: {fixed: true}
  prefixes: [fm1r_, fm1a_, fm2_, fo1_]
  ask: [GET /v1/apps/*/secrets/**, GET /v1/postgres/*/users/*/credentials]
  ask_fields: [password, token, publicUrl, ssoLink, environment]
  deny: [POST /v1/tokens/oidc, POST /v1/tokens/kms, POST /v1/apps/*/deploy_token,
    POST /v1/postgres/*/users/*/rotate_password]
  deny_calls: [createLimitedAccessToken, createDelegatedWireGuardToken, issueCertificate]
  sources:
    - https://fly.io/docs/machines/api/working-with-machines-api/
    - https://github.com/superfly/fly-go/blob/01177f5e05/tokens/tokens.go
    - https://github.com/superfly/flyctl/blob/00f5f52cb0/gql/genqclient.graphql
    - https://github.com/superfly/flyctl/blob/124453b03c/internal/config/config.go
    - https://github.com/superfly/fly-go/blob/217e8d5848/resource_wireguard.go
    - https://github.com/superfly/fly-go/blob/0dea48b473/resource_ssh.go
    - https://github.com/superfly/docs/blob/462dcb9037/api/machines/openapi.json

heroku:
  title: Heroku
  hosts: [api.heroku.com, git.heroku.com]
  env: HEROKU_API_KEY
  shape: {prefix: HRKU-, length: 65}
  prefixes: HRKU-
  git: {host: git.heroku.com, user: heroku}
  # An authorization is listed with its tokens.
  ask: [GET /oauth/authorizations/**, GET /oauth/clients/**, GET /**/config-vars, GET /addons/*/config/**]
  deny: [POST /oauth/authorizations/**, POST /oauth/clients/**, POST /account/keys]
  sources:
    - https://devcenter.heroku.com/articles/platform-api-quickstart
    - https://github.com/heroku/cli/blob/15286c8835/packages/cli/src/commands/auth/token.ts
    - https://github.com/heroku/heroku-cli-command/blob/01e0127ea7/src/vars.ts
    - https://www.npmjs.com/package/heroku/v/11.10.0
    - https://www.npmjs.com/package/@heroku-cli/command/v/13.2.0

render:
  title: Render
  hosts: api.render.com
  env: RENDER_API_KEY
  shape: {prefix: rnd_, length: 32}
  prefixes: rnd_
  ask: [GET /v1/*/*/env-vars/**, GET /v1/*/*/secret-files/**, GET /v1/*/*/connection-info, GET /v1/env-groups/*,
    GET /v1/postgres/*/export, GET /v1/webhooks, GET /v1/webhooks/*]
  deny: POST /v1/postgres/*/credentials
  sources:
    - https://render.com/api
    - https://github.com/render-oss/cli/blob/10c2f5fee1/pkg/cfg/cfg.go
    - https://pypi.org/project/render/1.5.0/

supabase:
  title: Supabase Management API
  hosts: api.supabase.com
  env: SUPABASE_ACCESS_TOKEN
  # The Supabase CLI takes only hex digits after the prefix.
  shape: {prefix: sbp_, length: 44, hex: true}
  prefixes: sbp_
  ask:
    - GET /v1/projects/*/api-keys/**
    - GET /v1/projects/*/secrets
    - GET /v1/projects/*/postgrest
    - GET /v1/projects/*/pgsodium
    - GET /v1/projects/*/config/auth/**
    - GET /v1/branches/*
    - GET /v1/oauth/authorize/**
  deny: [POST /v1/projects/*/api-keys/**, POST /v1/projects/*/cli/login-role]
  sources:
    - https://github.com/supabase/cli/blob/265726d7c1/internal/utils/access_token.go
    - "https://github.com/supabase/supabase/blob/00310e72f5/apps/docs/content/guides/integrations/\
      supabase-for-platforms.mdx"

# Trackers

linear:
  title: Linear
  hosts: api.linear.app
  env: LINEAR_API_KEY
  shape: {prefix: lin_api_, length: 48}
  prefixes: [lin_api_, lin_oauth_]
  ask_fields: [secret, clientSecret]
  # `apiKeyCreate` has left the public schema, but the server may still take it.
  deny_calls: [apiKeyCreate, webhookRotateSecret, oauthApplicationCreate, "oauthApplicationRotate*"]
  sources:
    - https://www.npmjs.com/package/@linear/sdk/v/104.2.0
    - https://www.npmjs.com/package/@linear/import/v/3.2.14

jira:
  title: Jira
  env: JIRA_API_TOKEN
  prefixes: ATATT3x
  harmless: [POST /rest/api/*/search, POST /rest/api/*/search/jql]
  deny: POST /rest/pat/*/tokens
  sources:
    - https://developer.atlassian.com/cloud/jira/platform/jira-rest-api-basic-authentication
    - https://developer.atlassian.com/cloud/jira/platform/search-and-reconcile
    - https://confluence.atlassian.com/enterprise/using-personal-access-tokens-1026032365.html
    - https://github.com/atlassian/dc-app-performance-toolkit/blob/00f6f63fcb/app/util/api/jira_clients.py
    - https://github.com/atlassian/gajira-login/blob/0f47533e55/README.md

sentry:
  title: Sentry
  hosts: [sentry.io, us.sentry.io, de.sentry.io]
  env: SENTRY_AUTH_TOKEN
  shape: {prefix: sntryu_, length: 71}
  prefixes: [sntryu_, sntrys_, sntrya_, sntryi_, sntrym_]
  ask:
    - GET /api/0/projects/*/*/keys/**
    - GET /api/0/projects/*/*/hooks/**
    - GET /api/0/projects/*/*/releases/token
    - GET /api/0/organizations/*/project-keys
    - GET /api/0/organizations/*/sentry-apps
    - GET /api/0/sentry-apps
    - GET /api/0/sentry-apps/*
    - GET /api/0/organizations/*/prevent/owner/*/repositories/tokens
    - GET /api/0/organizations/*/prevent/owner/*/repository/*
  deny:
    - POST /api/0/**/api-tokens
    - POST /api/0/organizations/*/org-auth-tokens
    - POST /api/0/projects/*/*/releases/token
    - POST /api/0/sentry-apps
    - POST /api/0/sentry-apps/*/rotate-secret
    - POST /api/0/sentry-app-installations/*/authorizations
    - POST /api/0/organizations/*/prevent/**/token/regenerate
  sources:
    - https://github.com/getsentry/sentry-docs/blob/05c202d684/docs/cli/configuration.mdx
    - https://github.com/getsentry/sentry/blob/0465e13184/src/sentry/types/token.py
    - https://www.npmjs.com/package/@sentry/api/v/0.1.0
    - https://github.com/getsentry/sentry/blob/00200bba5f/src/sentry/api/urls.py
    - https://github.com/getsentry/sentry/blob/01ddc5577e/src/sentry/sentry_apps/api/endpoints/sentry_apps.py

notion:
  title: Notion
  hosts: api.notion.com
  env: NOTION_TOKEN
  shape: {prefix: ntn_, length: 50}
  prefixes: ntn_
  harmless: [POST /v1/search, POST /v1/databases/*/query, POST /v1/data_sources/*/query]
  sources:
    - https://github.com/makenotion/notion-sdk-js/blob/0554047dfc/README.md
    - https://github.com/makenotion/notion-mcp-server/blob/09736300c9/README.md
    - https://www.npmjs.com/package/@notionhq/client/v/5.26.0
    - https://www.npmjs.com/package/@notionhq/client/v/2.3.0

asana:
  title: Asana
  hosts: app.asana.com
  env: [ASANA_ACCESS_TOKEN, ASANA_PAT]
  sources:
    - https://github.com/Asana/python-asana/blob/4df777b16b/docs/BatchAPIApi.md
    - https://pypi.org/project/asana/5.5.1/
    - https://github.com/Asana/python-asana/blob/07db9ffa35/examples/example-create-task.py

# Chat and mail

slack:
  title: Slack
  hosts: [slack.com, www.slack.com, files.slack.com]
  env: SLACK_BOT_TOKEN
  # Bolt for Node repeats the token here. Not at files.slack.com, which stores a body as it is.
  body_field: {name: token, at: [POST slack.com/api/*, POST www.slack.com/api/*]}
  shape: {prefix: xoxb-, length: 56}
  prefixes: [xoxb-, xoxp-, xoxe-, xoxe.xox, xapp-1-]
  # Every method takes both GET and POST, so only its name tells a read from a write.
  harmless: [POST /api/*.list, POST /api/*.info, POST /api/*.history, POST /api/*.replies, POST /api/api.test,
    POST /api/auth.test, POST /api/chat.getPermalink, POST /api/conversations.members, POST /api/reactions.get,
    POST /api/search.all, POST /api/search.files, POST /api/search.messages, POST /api/users.conversations,
    POST /api/users.getPresence, POST /api/users.lookupByEmail, POST /api/users.profile.get]
  # A rule cannot say "all but these", and a list of writes would miss new methods. So a read passes only by POST.
  ask: GET|OPTIONS /api/**
  deny: ["* /api/apps.manifest.create", "* /api/oauth.v2.exchange", "* /api/oauth.v2.beginShortTokenRotation"]
  sources:
    - https://github.com/slackapi/java-slack-sdk/blob/02a29a7a34/metadata/web-api/rate_limit_tiers.json
    - https://github.com/slackapi/bolt-python/blob/16cc456c8b/examples/getting_started/app.py
    - https://pypi.org/project/slack-sdk/3.53.0/
    - https://www.npmjs.com/package/@slack/web-api/v/8.8.0

discord:
  title: Discord
  hosts: discord.com
  env: DISCORD_TOKEN
  # A webhook is described with its token, which posts without any other credential.
  ask: [GET /api/**/webhooks, GET /api/**/webhooks/*]
  deny: POST /api/**/channels/*/webhooks
  sources:
    - https://github.com/discord/discord-api-docs/blob/0160d9846c/docs/resources/Webhook.md
    - https://github.com/discord/discord-example-app/blob/1a06150856/utils.js

telegram:
  title: Telegram Bot API
  hosts: api.telegram.org
  inject: path
  env: TELEGRAM_BOT_TOKEN
  shape: {prefix: "1000000000:", length: 46}
  # Every method takes both GET and POST. Reads begin with `get`, so `ask` spells out every other beginning.
  harmless: POST /bot*/get*
  ask: [
    GET /bot*/a*, GET /bot*/b*, GET /bot*/c*, GET /bot*/d*, GET /bot*/e*, GET /bot*/f*, GET /bot*/gi*, GET /bot*/h*,
    GET /bot*/i*, GET /bot*/j*, GET /bot*/k*, GET /bot*/l*, GET /bot*/m*, GET /bot*/n*, GET /bot*/o*, GET /bot*/p*,
    GET /bot*/q*, GET /bot*/r*, GET /bot*/s*, GET /bot*/t*, GET /bot*/u*, GET /bot*/v*, GET /bot*/w*, GET /bot*/x*,
    GET /bot*/y*, GET /bot*/z*, GET /bot*, GET /bot*/*/*/**, "* /bot*/get*Token"]
  sources: https://core.telegram.org/bots/api

resend:
  title: Resend
  hosts: api.resend.com
  env: RESEND_API_KEY
  shape: {prefix: re_, length: 36}
  # A webhook is described with its signing secret.
  ask: GET /webhooks/*
  deny: [POST /api-keys, POST /webhooks/*/signing-secret/rotate]
  sources:
    - https://github.com/resend/resend-node/blob/016c65d41e/src/resend.ts
    - https://github.com/resend/resend-node/blob/00b7d3f91b/src/api-keys/api-keys.ts
    - https://pypi.org/project/resend/2.61.3/

# Payments

stripe:
  title: Stripe
  hosts: [api.stripe.com, files.stripe.com]
  env: [STRIPE_API_KEY, STRIPE_SECRET_KEY]
  # A key of unknown kind must not tell an agent that it moves no money.
  shape: {prefix: sk_live_, length: 40}
  prefixes: [sk_live_, sk_test_, rk_live_, rk_test_]
  harmless: POST /v1/invoices/create_preview
  ask: [GET /v1/apps/secrets/**, GET /v1/issuing/cards/*]
  deny: [POST /v1/ephemeral_keys, POST /v1/account_sessions, POST /v1/accounts/*/login_links,
    POST /v1/terminal/connection_tokens, POST /v2/billing/meter_event_session]
  sources:
    - https://docs.stripe.com/cli/api_keys.md
    - https://github.com/stripe/stripe-cli/blob/0196d16331/pkg/validators/validate.go
    - https://github.com/stripe/stripe-node/blob/17c13c65d8/src/resources/EphemeralKeys.ts
    - https://pypi.org/project/stripe/17.2.0/
    - https://www.npmjs.com/package/@stripe/mcp/v/0.3.3

square:
  title: Square
  hosts: [connect.squareup.com, connect.squareupsandbox.com]
  env: SQUARE_TOKEN
  prefixes: [sq0atp-, sq0csp-]
  harmless: [POST /v2/catalog/search, POST /v2/catalog/batch-retrieve, POST /v2/customers/search,
    POST /v2/invoices/search, POST /v2/orders/search, POST /v2/orders/batch-retrieve, POST /v2/subscriptions/search]
  ask: GET /v2/webhooks/subscriptions/**
  deny: POST /v2/webhooks/subscriptions/*/signature-key
  sources:
    - https://github.com/square/square-python-sdk/blob/2f684292c2/src/square/client.py
    - https://github.com/square/square-python-sdk/blob/ef5c175fb9/src/square/environment.py
    - https://pypi.org/project/squareup/46.1.0.20261118/

paddle:
  title: Paddle Billing
  hosts: [api.paddle.com, sandbox-api.paddle.com]
  env: PADDLE_API_KEY
  prefixes: [pdl_live_apikey_, pdl_sdbx_apikey_]
  harmless: [POST /pricing-preview, POST /transactions/preview, PATCH /subscriptions/*/preview,
    POST /subscriptions/*/charge/preview]
  ask: GET /notification-settings/**
  deny: [POST /client-tokens, POST /customers/*/auth-token, POST /customers/*/portal-sessions]
  sources:
    - https://github.com/PaddleHQ/paddle-node-sdk/blob/0f73f54193/src/internal/api/constants.ts
    - https://github.com/PaddleHQ/paddle-mcp-server/blob/01c1a812fe/README.md
    - https://pypi.org/project/paddle-python-sdk/1.16.1/
    - https://developer.paddle.com/changelog/2025/api-key-improvements

# Search

brave:
  title: Brave Search
  hosts: api.search.brave.com
  inject: "header:x-subscription-token"
  env: BRAVE_API_KEY
  sources:
    - https://github.com/brave/brave-search-mcp-server/blob/002c350c87/src/BraveAPI/index.ts
    - https://github.com/brave/brave-search-mcp-server/blob/13554c9c9f/src/config.ts

tavily:
  title: Tavily
  hosts: api.tavily.com
  env: TAVILY_API_KEY
  shape: {prefix: tvly-, length: 37}
  prefixes: tvly-
  harmless: [POST /search, POST /extract, POST /crawl, POST /map]
  sources:
    - https://github.com/tavily-ai/tavily-python/blob/01d5e7090f/tavily/tavily.py
    - https://pypi.org/project/tavily-python/0.8.5/

exa:
  title: Exa
  hosts: api.exa.ai
  inject: ["header:x-api-key", bearer]
  env: EXA_API_KEY
  harmless: [POST /search, POST /findSimilar, POST /contents, POST /answer]
  sources:
    - https://github.com/exa-labs/openapi-spec/blob/038796c9a7/exa-openapi-spec.yaml
    - https://pypi.org/project/exa-py/2.30.0/
