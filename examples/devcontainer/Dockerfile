FROM node:24-bookworm
RUN npm install --global @anthropic-ai/claude-code
# garita-VERSION-ARCH-linux-static, of the same version as the Garita on your own machine.
COPY --chmod=755 garita /usr/local/bin/garita
USER node
