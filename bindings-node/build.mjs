// Builds the package into dist/. npm runs it for `npm pack`, and for an install from git.
//
// SANDAL_PROFILE   the cargo profile; the default is `release`
// SANDAL_LIBRARY   a folder where cargo has already built the library
// SANDAL_PREBUILT  a folder of sandal.PLATFORM-ARCH.node files to ship, in place of any build

import { execFileSync } from 'node:child_process'
import { copyFileSync, cpSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const here = dirname(fileURLToPath(import.meta.url))
const dist = join(here, 'dist')
const { SANDAL_PROFILE = 'release', SANDAL_LIBRARY, SANDAL_PREBUILT } = process.env
/** @type {Record<string, string>} */
const libraries = { win32: 'sandal_node.dll', darwin: 'libsandal_node.dylib' }
const library = libraries[process.platform] ?? 'libsandal_node.so'

/** @returns {string} the path of the library */
function compile() {
  const args = ['build', '--locked', '--package', 'sandal-node', '--profile', SANDAL_PROFILE]
  const output = execFileSync('cargo', [...args, '--message-format=json-render-diagnostics'], {
    cwd: here,
    encoding: 'utf8',
    maxBuffer: Infinity,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  /** @type {string[]} */
  const files = output
    .trim()
    .split('\n')
    .flatMap((line) => JSON.parse(line).filenames ?? [])
  return files.find((file) => file.endsWith(library)) ?? library
}

rmSync(dist, { recursive: true, force: true })
const typescript = dirname(createRequire(import.meta.url).resolve('typescript/package.json'))
execFileSync(process.execPath, [join(typescript, 'bin', 'tsc'), '--project', here], { stdio: ['ignore', 2, 2] })

if (SANDAL_PREBUILT) {
  cpSync(SANDAL_PREBUILT, dist, { recursive: true })
} else {
  const built = SANDAL_LIBRARY ? join(SANDAL_LIBRARY, library) : compile()
  copyFileSync(built, join(dist, `sandal.${process.platform}-${process.arch}.node`))
}
