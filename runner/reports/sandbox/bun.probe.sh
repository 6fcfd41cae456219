wrap bun bun.sh
