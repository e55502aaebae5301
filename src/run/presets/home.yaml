# Paths under the home folder. `../presets.rs` says what each list means.

secret_stores: [
  # Keys and keyrings
  .ssh, .gnupg, .password-store, .pki, .local/share/pki, .local/share/keyrings, .local/share/kwalletd,
  .local/share/gopass,
  .config/gopass, .config/sops, .config/age, .config/op, .op, .1password, .config/1Password, .config/Bitwarden,
  .config/Bitwarden CLI, .config/keepassxc, .vault-token, .ecryptfs, .Private, .Xauthority, .ICEauthority,
  .config/pulse, .local/share/garita, Library/Keychains,
  # Clouds and deploy platforms
  .aws/credentials, .aws/sso, .aws/cli, .aws/login, .azure, .config/gcloud, .boto, .s3cfg, .oci, .kube, .minikube, .config/doctl, .config/hcloud, .config/scw,
  .config/rclone, .config/helm/repositories.yaml, .config/helm/registry, .terraform.d/credentials.tfrc.json,
  .terraformrc, .pulumi/credentials.json, .fly/config.yml, .config/netlify, .local/share/com.vercel.cli,
  .config/.wrangler, .wrangler, .railway, .supabase/access-token, .config/stripe, .config/configstore, .databrickscfg,
  .doppler, .sentryclirc, .cloudflared, .config/ngrok, .modal.toml, .kaggle,
  # Code hosts and registries
  .netrc, .git-credentials, .config/git/credentials, .git-credential-cache, .cache/git/credential, .gitcookies,
  .config/gh/hosts.yml, .config/hub, .config/glab-cli, .config/github-copilot, .docker/config.json,
  .config/containers/auth.json, .cargo/credentials, .cargo/credentials.toml, .pypirc, .config/pypoetry/auth.toml,
  .local/share/uv/credentials, .local/share/python_keyring, .gem/credentials, .local/share/gem/credentials,
  .m2/settings-security.xml, .composer/auth.json, .config/composer/auth.json, .cache/huggingface/token,
  .cache/huggingface/stored_tokens, .huggingface, .subversion/auth,
  # Databases
  .pgpass, .my.cnf, .mylogin.cnf, .dbt/profiles.yml,
  # Browsers, mail, chat and editors' own logins
  .mozilla, .config/mozilla, .librewolf, .thunderbird, .config/google-chrome, .config/google-chrome-beta,
  .config/chromium, .config/BraveSoftware, .config/microsoft-edge, .config/vivaldi, .config/opera, .cache/mozilla,
  .cache/google-chrome, .cache/chromium, .var/app, .config/Slack, .config/discord, .config/Signal, .config/Code,
  .config/Cursor, .config/Claude, .local/share/Trash,
  # What was typed or pasted
  .env, .bash_history, .zsh_history, .histfile, .local/share/fish/fish_history, .local/share/atuin, .python_history,
  .node_repl_history, .psql_history, .mysql_history, .viminfo,
]

filtered: [
  .profile, .bashrc, .bash_profile, .bash_login, .bash_aliases, .zshenv, .zprofile, .zshrc, .config/fish/config.fish,
  .npmrc, .yarnrc, .yarnrc.yml, .bunfig.toml, .gitconfig, .config/git/config, .config/pip/pip.conf, .pip/pip.conf,
  .config/uv/uv.toml, .gradle/gradle.properties, .m2/settings.xml, .bundle/config, .curlrc, .wgetrc, .aws/config,
  .config/pnpm/rc, .config/pnpm/auth.ini, .config/pnpm/config.yaml, .config/fish/fish_variables,
  ".config/fish/conf.d/*.fish", ".oh-my-zsh/custom/*.zsh", ".config/environment.d/*.conf",
]

tools: [
  go, sdk, miniconda3, miniforge3, anaconda3, micromamba,
  # These are dot folders, unless a link or a variable has moved them.
  .config, .cargo, .rustup, .gradle, .m2, .gem, .rbenv, .local/share,
]

caches: [
  .cache, .cache/pip, .cache/uv, .cache/go-build, .cache/yarn, .cache/huggingface, .cache/ms-playwright, .ccache,
  # Rust and Go
  .cargo/registry, .cargo/git, .cargo/.global-cache, .cargo/.package-cache, .cargo/.package-cache-mutate,
  .rustup/toolchains, .rustup/update-hashes, .rustup/downloads, .rustup/tmp, go/pkg, go/pkg/mod, .config/go/telemetry,
  # JavaScript and Python
  .npm, .local/share/pnpm/store, .yarn/berry, .bun/install/cache, .node-gyp, .local/share/uv/python, nltk_data,
  scikit_learn_data,
  # The JVM and .NET
  .gradle/caches, .gradle/wrapper, .gradle/jdks, .gradle/daemon, .gradle/native, .gradle/notifications,
  .gradle/workers, .gradle/.tmp, .m2/repository, .m2/wrapper, .ivy2, .nuget/packages,
  # Ruby. Debian installs gems in the last of these, for those who may write there.
  .gem/ruby, .gem/specs, .local/share/gem/ruby, .local/share/gem/specs, .rbenv/versions, .rbenv/shims, .rvm/gems,
  .bundle/cache, /var/lib/gems,
  # The copy of itself, of some 400 MB, that Codex makes again when it is missing
  .codex/packages/app-server-daemon,
  # What shells and small tools note as they run
  .bash_history, .zsh_history, .python_history, .node_repl_history, .lesshst, .viminfo, .wget-hsts, .zcompdump,
  .kube/cache,
]

common_folders: [.config, .local/share]

common_settings: [.local/state, .config/git/ignore]

relocations:
  .config: XDG_CONFIG_HOME
  .cache: XDG_CACHE_HOME
  .local/share: XDG_DATA_HOME
  .local/state: XDG_STATE_HOME
  # Tools and their caches
  .cargo: CARGO_HOME
  .rustup: RUSTUP_HOME
  go/pkg: GOPATH/pkg
  go/pkg/mod: GOMODCACHE
  .cache/go-build: GOCACHE
  .npm: npm_config_cache
  .local/share/pnpm/store: PNPM_HOME/store
  .cache/yarn: YARN_CACHE_FOLDER
  .bun/install/cache: BUN_INSTALL_CACHE_DIR
  .cache/ms-playwright: PLAYWRIGHT_BROWSERS_PATH
  .cache/pip: PIP_CACHE_DIR
  .cache/uv: UV_CACHE_DIR
  .cache/huggingface: HF_HOME
  .gradle: GRADLE_USER_HOME
  .nuget/packages: NUGET_PACKAGES
  .gem/ruby: GEM_HOME
  .ccache: CCACHE_DIR
  # Shells
  .zshrc: ZDOTDIR/.zshrc
  .zprofile: ZDOTDIR/.zprofile
  .zshenv: ZDOTDIR/.zshenv
  # Secret stores
  .gnupg: GNUPGHOME
  .password-store: PASSWORD_STORE_DIR
  .docker: DOCKER_CONFIG
  .kube: KUBECONFIG
  .netrc: NETRC
  .aws/credentials: AWS_SHARED_CREDENTIALS_FILE
  .config/gcloud: GOOGLE_APPLICATION_CREDENTIALS
  .config/gh: GH_CONFIG_DIR
  # Agents
  .claude: CLAUDE_CONFIG_DIR
  .claude.json: CLAUDE_CONFIG_DIR/.claude.json
  .config/anthropic: ANTHROPIC_CONFIG_DIR
  .codex: CODEX_HOME
  .gemini: GEMINI_CLI_HOME/.gemini

# From Claude Code 2.1.358, Codex 0.177.4 and Gemini CLI 0.72.0.
agents:
  claude:
    settings: [.claude, .claude.json, .claude.json.backup, ".claude*.json*", .config/anthropic, .cache/claude-cli-nodejs]
    login: [.claude/.credentials.json]
    for_lent_login: {.claude.json: '{"hasCompletedOnboarding": true}'}
    api_key_in: [.claude/settings.json, .claude.json]
    api_key_backups: [.claude.json.backup, ".claude.json.*", .claude/backups, ".claude/settings.json?*"]
    base_url_settings: [ANTHROPIC_BASE_URL]
    history: [.claude/projects/, .claude/history.jsonl]
    desktop_entries: [.config/mimeapps.list, .local/share/applications/claude-code-url-handler.desktop]
    key_files: [
      .claude.json.backup, ".claude.json.*", ".claude-*.json*", .claude/backups, .claude/.config.json,
      ".claude/.credentials.json.*", .claude/.device-keys.json, .claude/shell-snapshots, .config/anthropic,
    ]
    settings_with_keys: [.claude.json, .claude/settings.json, .claude/settings.local.json]
    open: [.claude/CLAUDE.md, .claude/agents, .claude/commands, .claude/rules, .claude/skills, .claude/local]
    background_service: {arguments: [daemon, run, --origin], statuses: .claude/sessions}

  codex:
    settings: [.codex]
    login: [.codex/auth.json]
    login_drafts: [".codex/.auth-*"]
    base_url_settings: [OPENAI_BASE_URL, base_url]
    history: [.codex/sessions/, .codex/archived_sessions/, .codex/history.jsonl]
    key_files: [.codex/.env, .codex/.credentials.json, .codex/secrets, .codex/shell_snapshots]
    settings_with_keys: [.codex/config.toml, ".codex/*.config.toml"]
    open: [.codex/AGENTS.md, .codex/prompts, .codex/skills, .codex/packages]
    background_service: {arguments: [app-server, --managed-daemon]}

  gemini:
    settings: [.gemini, .cache/.gemini]
    login: [.gemini/oauth_creds.json, .gemini/google_accounts.json]
    for_lent_login: {.gemini/settings.json: '{"security": {"auth": {"selectedType": "oauth-personal"}}}'}
    api_key_in: [.gemini/.env, .gemini/gemini-credentials.json]
    base_url_settings: [GOOGLE_GEMINI_BASE_URL]
    history: [.gemini/tmp/]
    programs: [.gemini/tmp/bin]
    key_files: [
      .gemini/.env, .gemini/gemini-credentials.json, .gemini/mcp-oauth-tokens.json, .gemini/a2a-oauth-tokens.json,
      ".gemini/extensions/*/.env", .cache/.gemini/mcp-oauth-tokens.json, .cache/.gemini/a2a-oauth-tokens.json,
    ]
    settings_with_keys: [.gemini/settings.json, ".gemini/extensions/*/gemini-extension.json"]
    open: [.gemini/GEMINI.md, .gemini/commands, .gemini/skills]
