-- One database for two shops. A customer of each has the same email.
CREATE TABLE shops (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE countries (code text PRIMARY KEY, name text NOT NULL);
CREATE TABLE customers (
    id integer PRIMARY KEY,
    shop_id integer NOT NULL REFERENCES shops,
    name text NOT NULL,
    email text NOT NULL,
    phone text,
    password_hash text NOT NULL
);
CREATE TABLE addresses (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    street text NOT NULL,
    country text NOT NULL REFERENCES countries
);

INSERT INTO shops VALUES (1, 'Books'), (2, 'Bicycles');
INSERT INTO countries VALUES ('IE', 'Ireland'), ('PT', 'Portugal');
INSERT INTO customers VALUES
    (1, 1, 'Customer One', 'one@example.test', '+15550100001', 'hash-1'),
    (2, 1, 'Customer Two', 'two@example.test', '+15550100002', 'hash-2'),
    (3, 2, 'Customer Three', 'one@example.test', '+15550100003', 'hash-3');
INSERT INTO addresses VALUES (1, 1, '1 Old Road', 'IE'), (2, 2, '2 Mill Lane', 'IE'), (3, 3, '3 Harbour Street', 'PT');
