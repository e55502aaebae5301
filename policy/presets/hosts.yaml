# Hosts whose reads pass with no card, unless a policy denies them. The hosts of one entry belong to one service, and
# take each other's tokens.

# Package registries
- hosts: [registry.npmjs.org, registry.yarnpkg.com]
  # The audits of npm, pnpm and Yarn.
  harmless:
    - POST /-/npm/v1/security/advisories/bulk
    - POST /-/npm/v1/security/audits
    - POST /-/npm/v1/security/audits/quick
- hosts: [pypi.org, files.pythonhosted.org]
- hosts: [crates.io, index.crates.io, static.crates.io]
- hosts: static.rust-lang.org
- hosts: [proxy.golang.org, sum.golang.org]
- hosts: [repo.maven.apache.org, repo1.maven.org]
- hosts: plugins.gradle.org
- hosts: [rubygems.org, index.rubygems.org]
- hosts: api.nuget.org

# Documentation. A read can carry data in its URL, so no site is listed on which anyone can see who read their pages.
- hosts: [developer.mozilla.org, nodejs.org, www.typescriptlang.org, docs.npmjs.com, react.dev]
- hosts: [docs.python.org, peps.python.org, packaging.python.org]
- hosts: [doc.rust-lang.org, docs.rs]
- hosts: [go.dev, pkg.go.dev]
- hosts: [docs.oracle.com, kotlinlang.org, docs.swift.org, docs.ruby-lang.org, www.php.net, en.cppreference.com]
- hosts: [git-scm.com, man7.org, www.postgresql.org, www.sqlite.org, www.rfc-editor.org]
- hosts: [expressjs.com, nextjs.org, vuejs.org, angular.dev, svelte.dev, tailwindcss.com]
- hosts: [vite.dev, vitest.dev, jestjs.io, playwright.dev, eslint.org]
- hosts: [docs.djangoproject.com, flask.palletsprojects.com, fastapi.tiangolo.com, docs.sqlalchemy.org]
- hosts: [docs.pytest.org, docs.astral.sh, numpy.org, pandas.pydata.org]
- hosts: [guides.rubyonrails.org, api.rubyonrails.org, docs.spring.io, tokio.rs]
- hosts: [docs.github.com, docs.gitlab.com, docs.docker.com, kubernetes.io, docs.aws.amazon.com, docs.stripe.com]

# The agents' own APIs, with the hosts at which their subscriptions log in and refresh
- hosts: [api.anthropic.com, claude.ai, console.anthropic.com, platform.claude.com]
  model_api: ["* api.anthropic.com/**", POST /v1/oauth/token/**]
  token_endpoints: POST /v1/oauth/token
  # Claude Code's feature flags and usage reports, which it also sends with no key.
  harmless: [POST api.anthropic.com/api/eval/*, POST api.anthropic.com/api/event_logging/**/batch]
- hosts: [api.openai.com, auth.openai.com, chatgpt.com]
  model_api: ["* api.openai.com/**", "* chatgpt.com/backend-api/**", POST auth.openai.com/oauth/*]
  token_endpoints: POST auth.openai.com/oauth/token
  # Codex's login by device code. It gives only a code, which is then traded at the token endpoint.
  harmless: POST auth.openai.com/api/accounts/deviceauth/*
- hosts: [generativelanguage.googleapis.com, cloudcode-pa.googleapis.com, oauth2.googleapis.com]
  model_api: "* /**"
  token_endpoints: POST oauth2.googleapis.com/token
  # A resumable upload goes to the account that began it, whatever key comes with its id.
  key_parameters: [key, $key, oauth_token, bearer_token, upload_id]
