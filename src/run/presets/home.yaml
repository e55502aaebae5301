# Paths under the home folder. `../presets.rs` says what each list means.

secret_stores: [
  # Keys and keyrings
  .ssh, .gnupg, .password-store, .pki, .local/share/keyrings, .local/share/kwalletd, .local/share/gopass,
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
]

tools: [go, sdk, miniconda3, miniforge3, anaconda3, micromamba]

caches: [
  .cache, .npm, .cargo/registry, .cargo/git, .cargo/.global-cache, .cargo/.package-cache, .cargo/.package-cache-mutate,
  .rustup/toolchains, .rustup/update-hashes, .rustup/downloads, .rustup/tmp, .local/share/uv/python, .local/share/pnpm/store,
  .local/state, .yarn/berry, .bun/install/cache, .node-gyp, .gradle/caches,
  .gradle/wrapper, .gradle/jdks, .gradle/daemon, .gradle/native, .gradle/notifications, .gradle/workers, .gradle/.tmp,
  .m2/repository, .m2/wrapper, .ivy2, .nuget/packages,
  go/pkg, .config/go/telemetry, .bundle/cache, .ccache, .bash_history, .zsh_history, .python_history,
  .node_repl_history, .lesshst, .viminfo, .wget-hsts, .zcompdump, .kube/cache,
]

relocations:
  .config: XDG_CONFIG_HOME
  .cache: XDG_CACHE_HOME
  .local/share: XDG_DATA_HOME
  .cargo: CARGO_HOME
  .rustup: RUSTUP_HOME
  .gnupg: GNUPGHOME
  .password-store: PASSWORD_STORE_DIR
  .docker: DOCKER_CONFIG
  .kube: KUBECONFIG
  .netrc: NETRC
  .aws/credentials: AWS_SHARED_CREDENTIALS_FILE
  .config/gcloud: GOOGLE_APPLICATION_CREDENTIALS
  .config/gh: GH_CONFIG_DIR
  .claude: CLAUDE_CONFIG_DIR
  .codex: CODEX_HOME

agents:
  claude:
    settings: [.claude, .claude.json, .claude.json.backup, .config/git/ignore]
    login: [.claude/.credentials.json]
    history: [.claude/projects/, .claude/history.jsonl]
    key_files: [.claude/backups]
    settings_with_keys: [.claude.json, .claude.json.backup, .claude/settings.json]

  codex:
    settings: [.codex]
    login: [.codex/auth.json]
    history: [.codex/sessions/, .codex/archived_sessions/, .codex/history.jsonl]
    key_files: [.codex/.env, .codex/.credentials.json]
    settings_with_keys: [.codex/config.toml]

  gemini:
    settings: [.gemini]
    login: [.gemini/oauth_creds.json, .gemini/google_accounts.json]
    history: [.gemini/tmp/]
    programs: [.gemini/tmp/bin]
    key_files: [.gemini/.env, .gemini/gemini-credentials.json, .gemini/mcp-oauth-tokens.json, .gemini/a2a-oauth-tokens.json]
    settings_with_keys: [.gemini/settings.json]
