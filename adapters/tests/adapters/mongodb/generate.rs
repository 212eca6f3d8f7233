//! Makes operations on the shop out of parts. `SANDAL_MONGODB_RUNS` and `SANDAL_MONGODB_SEED` set how many, and which.

use std::hash::{DefaultHasher, Hash, Hasher};

const SOURCES: &[&str] = &["users", "users", "users", "orders", "orders", "plans", "busy", "totals", "buyers"];

const FILTERS: &[&str] = &[
    "{}",
    "{n: {$gt: 1}}",
    "{_id: {$lt: 12}}",
    "{$or: [{org: 'b'}, {n: 2}]}",
    "{org: 'a'}",
    "{org: {$ne: 'a'}}",
    "{$and: [{n: {$ne: 3}}], tags: 'x'}",
    "{$nor: [{name: /1$/}]}",
    "{cards: {$size: 2}}",
    "{cards: {$elemMatch: {brand: 'b1'}}}",
    "{cards: {brand: 'b0'}}",
    "{'cards.brand': 'b0'}",
    "{u: []}",
    "{$expr: {$gt: [{$toInt: '$note'}, 5]}}",
    "{$or: [{$expr: {$and: [{$eq: ['$n', 1]}, {$toInt: '$note'}]}}, {n: 0}]}",
    "{$expr: {$gt: [{$size: {$objectToArray: '$$ROOT'}}, 9]}}",
    "{$jsonSchema: {maxProperties: 9}}",
    "{email: {$ne: null}}",
];

const PROJECTIONS: &[&str] = &[
    "{}",
    "{}",
    "{name: 1}",
    "{name: 0}",
    "{cards: 1, email: 1}",
    "{all: '$$ROOT'}",
    "{first: {$first: '$cards'}}",
    "{e: '$email'}",
];

const STAGES: &[&str] = &[
    "{$match: FILTER}",
    "{$match: FILTER}",
    "{$project: {name: 1, n: 1, cards: 1, u: 1, email: 1}}",
    "{$project: {tags: 0}}",
    "{$unset: 'org'}",
    "{$set: {org: 'b', copy: '$cards'}}",
    "{$lookup: {from: 'SOURCE', localField: 'n', foreignField: '_id', as: 'u'}}, {$set: {u: {$first: '$u'}}}",
    "{$set: {size: {$bsonSize: '$$ROOT'}}}",
    "{$set: {e: {$cond: [{$gt: ['$n', 1]}, '$email', null]}}}",
    "{$set: {brands: {$map: {input: '$cards', in: {b: '$$this.brand', n: '$$this.number'}}}}}",
    "{$set: {some: {$filter: {input: '$cards', as: 'c', cond: {$eq: ['$$c.brand', 'b1']}}}}}",
    "{$set: {pairs: {$objectToArray: '$$ROOT'}}}",
    "{$replaceWith: {_id: '$_id', n: '$n', u: '$$ROOT'}}",
    "{$replaceWith: {$mergeObjects: [{extra: 1}, '$$ROOT']}}",
    "{$unwind: {path: '$cards', preserveNullAndEmptyArrays: true}}",
    "{$unwind: {path: '$u', preserveNullAndEmptyArrays: true}}",
    "{$group: {_id: '$n', n: {$sum: 1}, u: {$push: '$$ROOT'}}}",
    "{$group: {_id: '$email', n: {$sum: 1}}}",
    "{$group: {_id: {c: '$cards'}, n: {$max: '$n'}}}",
    "{$count: 'n'}",
    "{$facet: {u: [{$match: FILTER}], n: [{$count: 'n'}]}}",
    "{$lookup: {from: 'SOURCE', localField: 'n', foreignField: '_id', as: 'u'}}",
    "{$lookup: {from: 'SOURCE', localField: '_id', foreignField: 'n', pipeline: [{$match: FILTER}], as: 'u'}}",
    "{$lookup: {from: 'SOURCE', let: {o: '$$ROOT'}, pipeline: [{$match: {$expr: {$eq: ['$_id', '$$o.n']}}}, {$set: {o: '$$o'}}], as: 'u'}}",
    "{$graphLookup: {from: 'users', startWith: '$n', connectFromField: 'boss', connectToField: '_id', as: 'g'}}",
    "{$graphLookup: {from: 'busy', startWith: '$n', connectFromField: 'boss', connectToField: '_id', restrictSearchWithMatch: FILTER, as: 'g'}}",
    "{$unionWith: 'SOURCE'}",
    "{$unionWith: {coll: 'SOURCE', pipeline: [{$match: FILTER}]}}",
];

const READS: &[&str] = &[
    "db.SOURCE.find(FILTER, PROJECTION).limit(1000)",
    "db.SOURCE.find(FILTER, PROJECTION).sort({_id: -1}).skip(1).limit(3)",
    "db.SOURCE.find(FILTER).collation({locale: 'en', strength: 1})",
    "db.SOURCE.countDocuments(FILTER)",
    "db.SOURCE.estimatedDocumentCount()",
    "db.SOURCE.distinct('tags', FILTER)",
    "db.SOURCE.distinct('cards', FILTER)",
    "db.SOURCE.distinct('email')",
    "db.SOURCE.aggregate([STAGE, {$limit: 1000}])",
    "db.SOURCE.aggregate([STAGE, STAGE, {$limit: 1000}])",
    "db.SOURCE.aggregate([STAGE, STAGE, {$limit: 1000}])",
    "db.SOURCE.aggregate([STAGE, STAGE, STAGE, {$limit: 1000}])",
    "db.SOURCE.aggregate([STAGE, STAGE, STAGE, STAGE, {$limit: 1000}])",
];

const UPDATES: &[&str] = &[
    "{$set: {name: 'new', 'address.zip': 7}}",
    "{$set: {n: 2}, $setOnInsert: {fresh: true}}",
    "{$inc: {n: NumberLong(1), visits: 1}}",
    "{$mul: {n: NumberDecimal('1.50')}}",
    "{$min: {n: 1}, $max: {boss: 4}}",
    "{$unset: {name: 1}}",
    "{$rename: {name: 'title'}}",
    "{$push: {tags: {$each: ['y', 'z']}}}",
    "{$addToSet: {tags: 't1'}}",
    "{$pop: {tags: -1}}",
    "{$pull: {tags: 'x'}}",
    "{$pull: {cards: {brand: 'b0'}}}",
    "{$set: {'tags.$[]': 'same'}}",
    "{$inc: {name: 1}}",
    "[{$set: {n: {$add: ['$n', 1]}, label: '$name'}}, {$unset: 'tags'}]",
    "[{$replaceWith: {_id: '$_id', org: '$org', was: '$n'}}]",
];

const OPERATIONS: &[&str] = &[
    "{insertOne: {document: {_id: 100, org: 'a', n: 2, name: 'name 1'}}}",
    "{updateOne: {filter: FILTER, update: UPDATE}}",
    "{updateOne: {filter: {n: 1}, update: {$set: {n: 0}}}}",
    "{updateMany: {filter: FILTER, update: UPDATE}}",
    "{updateOne: {filter: {_id: 101, org: 'a'}, update: UPDATE, upsert: true}}",
    "{deleteOne: {filter: FILTER}}",
    "{deleteMany: {filter: {n: 2}}}",
];

const WRITES: &[&str] = &[
    "db.users.updateMany(FILTER, UPDATE)",
    "db.users.updateMany(FILTER, UPDATE)",
    "db.users.updateOne(FILTER, UPDATE)",
    "db.users.updateMany({name: 'NAME 1'}, UPDATE, {collation: {locale: 'en', strength: 1}})",
    "db.users.updateOne({_id: 100, org: 'a'}, UPDATE, {upsert: true})",
    "db.users.updateOne({_id: 2}, UPDATE, {upsert: true})",
    "db.users.findOneAndUpdate(FILTER, UPDATE, {sort: {_id: -1}})",
    "db.users.replaceOne(FILTER, {org: 'a', z: 1, a: 2})",
    "db.users.deleteMany(FILTER)",
    "db.users.deleteOne(FILTER)",
    "db.users.findOneAndDelete(FILTER, {sort: {n: 1, _id: 1}})",
    "db.users.insertMany([{_id: 100, org: 'a', at: ISODate('2030-01-01')}, {_id: {b: 1, a: 2}, org: 'a', n: -0.0}])",
    "db.users.bulkWrite([OPERATION, OPERATION])",
    "db.users.bulkWrite([OPERATION, OPERATION, OPERATION, OPERATION])",
];

pub struct Generator(u64);

impl Generator {
    pub fn new() -> Self {
        Self(setting("SANDAL_MONGODB_SEED", 1) << 32)
    }

    pub fn runs() -> u64 {
        setting("SANDAL_MONGODB_RUNS", 200)
    }

    pub fn read(&mut self) -> String {
        let form = self.pick(READS);
        self.fill(form)
    }

    pub fn write(&mut self) -> String {
        let form = self.pick(WRITES);
        let query = self.fill(form);
        // A batch's preview reads past a statement's first match, where such a filter can fail.
        if query.contains("bulkWrite") && query.contains("$toInt") { self.write() } else { query }
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.0 += 1;
        let mut hasher = DefaultHasher::new();
        self.0.hash(&mut hasher);
        choices[(hasher.finish() % choices.len() as u64) as usize]
    }

    fn fill(&mut self, form: &str) -> String {
        let mut text = form.to_owned();
        for (word, choices) in [
            ("OPERATION", OPERATIONS),
            ("UPDATE", UPDATES),
            ("STAGE", STAGES),
            ("FILTER", FILTERS),
            ("PROJECTION", PROJECTIONS),
            ("SOURCE", SOURCES),
        ] {
            while text.contains(word) {
                text = text.replacen(word, self.pick(choices), 1);
            }
        }
        text
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}
