// Compiled against the package's declarations, and never run.

import sandal = require('sandal-db')

export const decision: sandal.Decision = new sandal.Guard('mysql').check('SELECT 1').decision
