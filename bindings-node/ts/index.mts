// One copy of each class serves both module systems, so `instanceof` holds across them.
export * from './index.js'
