// The container that stores/cosmos/container.py defines. A test holds the two together.
param accountName string
param databaseName string
param name string
param dimensions int

// Older API versions lack the search policies, and an older Bicep has no types for this one.
#disable-next-line BCP081
resource container 'Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers@2025-10-15' = {
  name: '${accountName}/${databaseName}/${name}'
  properties: {
    resource: {
      id: name
      partitionKey: { paths: ['/pk'], kind: 'Hash', version: 2 }
      defaultTtl: -1
      vectorEmbeddingPolicy: {
        vectorEmbeddings: [
          { path: '/embedding', dataType: 'float32', distanceFunction: 'cosine', dimensions: dimensions }
        ]
      }
      fullTextPolicy: { defaultLanguage: 'en-US', fullTextPaths: [{ path: '/terms', language: 'en-US' }] }
      indexingPolicy: {
        indexingMode: 'consistent'
        automatic: true
        includedPaths: [
          { path: '/pk/?' }
          { path: '/namespace/?' }
          { path: '/type/?' }
          { path: '/state/?' }
          { path: '/tag/?' }
          { path: '/seq/?' }
          { path: '/priority/?' }
          { path: '/at/?' }
          { path: '/body/tags/*' }
          { path: '/body/offered_tags/*' }
          { path: '/body/explicit/*' }
          { path: '/body/kind/*' }
          { path: '/body/subject_ids/*' }
        ]
        excludedPaths: [{ path: '/*' }, { path: '/embedding/*' }]
        compositeIndexes: [
          [{ path: '/pk', order: 'ascending' }, { path: '/seq', order: 'ascending' }]
          [{ path: '/pk', order: 'ascending' }, { path: '/priority', order: 'ascending' }]
          [{ path: '/pk', order: 'ascending' }, { path: '/at', order: 'ascending' }]
        ]
        vectorIndexes: [{ path: '/embedding', type: 'quantizedFlat' }]
        fullTextIndexes: [{ path: '/terms' }]
      }
    }
  }
}

output name string = name
