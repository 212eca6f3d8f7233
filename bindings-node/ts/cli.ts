#!/usr/bin/env node
import { native } from './native.js'

process.exitCode = native.runCli(['sandal-db', ...process.argv.slice(2)])
