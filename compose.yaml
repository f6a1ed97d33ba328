# The Cosmos DB emulator, for the tests. It checks no key, so it listens on this machine only. See docs/internals/testing.md.
services:
  cosmos:
    image: mcr.microsoft.com/cosmosdb/linux/azure-cosmos-emulator:vnext-EN20261123
    environment:
      PROTOCOL: http
      ENABLE_EXPLORER: "false"
      ENABLE_TELEMETRY: "false"
    ports:
      - "127.0.0.1:8081:8081" # the gateway
      - "127.0.0.1:8080:8080" # health: /ready
