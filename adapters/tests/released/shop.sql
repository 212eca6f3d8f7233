CREATE TABLE users (id integer PRIMARY KEY, name text);
CREATE TABLE orders (id integer PRIMARY KEY, user_id integer REFERENCES users ON DELETE CASCADE, status text);
CREATE TABLE sandal_idempotency (
    id text PRIMARY KEY,
    tool text NOT NULL,
    arguments text NOT NULL,
    applied_at text NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO "users" VALUES(1,'ana');
INSERT INTO "users" VALUES(2,'bo');
INSERT INTO "orders" VALUES(1,1,'new');
INSERT INTO "orders" VALUES(2,1,'new');
INSERT INTO "orders" VALUES(3,2,'cancelled');
INSERT INTO "sandal_idempotency" VALUES('50916a7e06791495dc5c13b5c6c2ef79ae1b4781637cfe03e80abf46ccf9d8ef','cancel','5008b2165a64be5d739548d8789e92e45463c36d0ce5e4e6f81fc4106b1fea80','2027-01-04 21:33:48');
