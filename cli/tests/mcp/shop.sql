CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, status TEXT, age INTEGER DEFAULT 20);
CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id INTEGER REFERENCES users (id) ON DELETE CASCADE);
INSERT INTO users (id, name, status) VALUES
  (1, 'Ada', 'active'), (2, 'Bo', 'active'), (3, 'Cy', 'active'), (4, 'Di', 'gone'), (5, 'Ed', 'gone');
INSERT INTO orders VALUES (1, 1), (2, 4), (3, 4), (4, 5);
