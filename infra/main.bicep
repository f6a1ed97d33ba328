// A keyless home for an agent's memory. See docs/guide/azure.md.
targetScope = 'subscription'

@description('Names the resource group, and seeds the names of all that is in it.')
@minLength(1)
@maxLength(64)
param environmentName string

@description('A region that offers both models.')
// azd lists only the regions with this much quota. Metadata cannot name a parameter, so these repeat the defaults.
@metadata({
  azd: {
    type: 'location'
    usageName: ['OpenAI.GlobalStandard.gpt-5-mini,100', 'OpenAI.GlobalStandard.text-embedding-3-small,100']
  }
})
param location string

@description('The object id of a developer or a pipeline that gets the same access as an app. Empty for none.')
param principalId string = ''

@allowed(['User', 'Group', 'ServicePrincipal'])
param principalType string = 'User'

@description('It must support structured output. The default is one that the lowest quota tier has.')
param chatModel string = 'gpt-5-mini'
param chatModelVersion string = '2025-08-07'

@description('In thousands of tokens a minute.')
@minValue(1)
param chatCapacity int = 100

@description('It must take the `dimensions` option, as text-embedding-3 does.')
param embeddingModel string = 'text-embedding-3-small'
param embeddingModelVersion string = '1'

@description('In thousands of tokens a minute.')
@minValue(1)
param embeddingCapacity int = 100

@description('Fixed for the life of the container. Smaller vectors cost less to write and to keep.')
@minValue(1)
@maxValue(4096)
param embeddingDimensions int = 512

@description('GlobalStandard may process a request in any region. DataZoneStandard and Standard narrow that.')
param modelSku string = 'GlobalStandard'

@description('Learn on Azure Functions, so that apps can run with worker=False.')
param deployWorker bool = false

@description('Host the web sample behind Entra sign-in. It needs webClientId.')
param deployWeb bool = false

@description('The client id of the app registration that people sign in to the web sample with.')
param webClientId string = ''

@description('Host the HTTP API, which takes Entra tokens. It needs apiClientId.')
param deployApi bool = false

@description('The client id of the app registration that callers of the HTTP API get tokens for.')
param apiClientId string = ''

@description('Add the container that the tests against a live account use.')
param deployTestContainer bool = false

var suffix = uniqueString(subscription().id, environmentName, location)
var tags = { 'azd-env-name': environmentName }

resource group 'Microsoft.Resources/resourceGroups@2024-03-01' = {
  name: 'rg-${environmentName}'
  location: location
  tags: tags
}

module cosmos 'modules/cosmos.bicep' = {
  scope: group
  name: 'cosmos'
  params: {
    name: 'cosmos-${suffix}'
    location: location
    tags: tags
    dimensions: embeddingDimensions
    withLeases: deployWorker
    withTestContainer: deployTestContainer
  }
}

module models 'modules/models.bicep' = {
  scope: group
  name: 'models'
  params: {
    name: 'ai-${suffix}'
    location: location
    tags: tags
    sku: modelSku
    models: [
      { name: chatModel, version: chatModelVersion, capacity: chatCapacity, upgrade: 'OnceCurrentVersionExpired' }
      // A new embedding model's vectors would be noise beside the stored ones.
      { name: embeddingModel, version: embeddingModelVersion, capacity: embeddingCapacity, upgrade: 'NoAutoUpgrade' }
    ]
  }
}

module artifacts 'modules/storage.bicep' = {
  scope: group
  name: 'artifacts'
  params: { name: 'stdata${suffix}', location: location, tags: tags, containerName: 'artifacts' }
}

module identity 'modules/identity.bicep' = {
  scope: group
  name: 'identity'
  params: { name: 'id-${suffix}', location: location, tags: tags }
}

module access 'modules/access.bicep' = {
  scope: group
  name: 'access'
  params: {
    principals: concat(
      [{ id: identity.outputs.principalId, type: 'ServicePrincipal' }],
      empty(principalId) ? [] : [{ id: principalId, type: principalType }]
    )
    cosmosName: cosmos.outputs.name
    databaseName: cosmos.outputs.database
    modelsName: models.outputs.name
    storageName: artifacts.outputs.name
    blobContainerName: artifacts.outputs.containerName
  }
}

var settings = {
  COSMOS_ENDPOINT: cosmos.outputs.endpoint
  COSMOS_DATABASE: cosmos.outputs.database
  COSMOS_CONTAINER: cosmos.outputs.container
  FOUNDRY_ENDPOINT: models.outputs.endpoint
  CHAT_MODEL: chatModel
  EMBEDDING_MODEL: embeddingModel
  EMBEDDING_DIMENSIONS: string(embeddingDimensions)
  BLOB_ENDPOINT: artifacts.outputs.endpoint
}

module worker 'modules/worker.bicep' = if (deployWorker) {
  scope: group
  name: 'worker'
  params: { suffix: suffix, location: location, tags: tags, identityName: identity.outputs.name, settings: settings }
  dependsOn: [access]
}

module web 'modules/web.bicep' = if (deployWeb) {
  scope: group
  name: 'web'
  params: {
    suffix: suffix
    location: location
    tags: tags
    identityName: identity.outputs.name
    settings: settings
    webClientId: webClientId
  }
  dependsOn: [access]
}

module api 'modules/api.bicep' = if (deployApi) {
  scope: group
  name: 'api'
  params: {
    suffix: suffix
    location: location
    tags: tags
    identityName: identity.outputs.name
    settings: settings
    apiClientId: apiClientId
  }
  dependsOn: [access]
}

// What `CosmosMemoryContextProvider()` reads.
output COSMOS_ENDPOINT string = settings.COSMOS_ENDPOINT
output COSMOS_DATABASE string = settings.COSMOS_DATABASE
output COSMOS_CONTAINER string = settings.COSMOS_CONTAINER
output FOUNDRY_ENDPOINT string = settings.FOUNDRY_ENDPOINT
output CHAT_MODEL string = settings.CHAT_MODEL
output EMBEDDING_MODEL string = settings.EMBEDDING_MODEL
output EMBEDDING_DIMENSIONS string = settings.EMBEDDING_DIMENSIONS
output BLOB_ENDPOINT string = settings.BLOB_ENDPOINT

// azd feeds the outputs back in as parameters. Without these, a new default version would meet the old model's name.
output CHAT_MODEL_VERSION string = chatModelVersion
output EMBEDDING_MODEL_VERSION string = embeddingModelVersion
