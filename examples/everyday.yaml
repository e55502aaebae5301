# An agent that works on GitHub projects: reads pass, and each write is a card.
credentials:
  github:
    service: github
  anthropic:
    service: anthropic
hosts:
  read: [docs.djangoproject.com, tailwindcss.com]
sandbox:
  host_ports: [5432] # the local PostgreSQL
