-- Format 3. Positions are 0-based, and angles are in radians.
CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,  -- what the image's catalogue is named after
    path TEXT NOT NULL,
    relative_path TEXT NOT NULL,    -- from the project's folder, for when both have moved together
    hdu INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    checksum TEXT NOT NULL,         -- SHA-256 of the pixel values
    removed INTEGER NOT NULL DEFAULT 0,  -- its labels wait, in case it is added again
    plane INTEGER NOT NULL DEFAULT 0,
    done INTEGER NOT NULL DEFAULT 0      -- a bit for each quadrant that the user has finished
);
CREATE INDEX images_by_checksum ON images (checksum);
CREATE INDEX images_by_path ON images (path);

-- One row for each gesture or import. Undoing one only sets its flag.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY,
    description TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX edits_by_state ON edits (undone, id);

-- One row for each version of a class: a change removes one row and adds another, so that it can be undone.
-- Numbers that have been given the same name are merged. Star (1) and galaxy (2) exist without a row.
CREATE TABLE classes (
    id INTEGER PRIMARY KEY,
    number INTEGER NOT NULL,        -- what labels refer to
    name TEXT NOT NULL,
    colour TEXT NOT NULL,           -- #rrggbb
    key TEXT NOT NULL,              -- the key that gives the class in the panel, or ''
    added_by INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    removed_by INTEGER REFERENCES edits ON DELETE SET NULL
);

CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    image INTEGER NOT NULL REFERENCES images,
    x REAL NOT NULL,
    y REAL NOT NULL,
    click_x REAL NOT NULL,          -- where the user pointed, before snapping
    click_y REAL NOT NULL,
    verdict TEXT NOT NULL CHECK (verdict IN ('source', 'reject', 'unsure')),
    added_by INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    removed_by INTEGER REFERENCES edits ON DELETE SET NULL,
    a REAL,                         -- an ellipse that the user has set
    b REAL,
    theta REAL,
    audit_of TEXT,                  -- the checksum of the model among whose detections it was drawn at random
    class_number INTEGER,           -- of a source whose class the user has given
    automatic INTEGER NOT NULL DEFAULT 0  -- made by Nova from other frames, and not by the user
);
CREATE INDEX labels_by_place ON labels (image, x, y);
CREATE INDEX labels_by_addition ON labels (added_by);
CREATE INDEX labels_by_removal ON labels (removed_by);
CREATE INDEX labels_by_audit ON labels (audit_of) WHERE audit_of IS NOT NULL;

CREATE TABLE areas (
    id INTEGER PRIMARY KEY,
    image INTEGER NOT NULL REFERENCES images,
    kind TEXT NOT NULL CHECK (kind IN ('reviewed', 'ignored')),
    outline TEXT NOT NULL,          -- JSON: a polygon's [x, y] corners
    added_by INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    removed_by INTEGER REFERENCES edits ON DELETE SET NULL
);

CREATE VIEW current_labels AS
SELECT labels.* FROM labels
JOIN images ON images.id = image AND NOT images.removed
JOIN edits AS addition ON addition.id = added_by
LEFT JOIN edits AS removal ON removal.id = removed_by
WHERE NOT addition.undone AND coalesce(removal.undone, 1);

CREATE VIEW current_classes AS
SELECT classes.* FROM classes
JOIN edits AS addition ON addition.id = added_by
LEFT JOIN edits AS removal ON removal.id = removed_by
WHERE NOT addition.undone AND coalesce(removal.undone, 1);

CREATE VIEW current_areas AS
SELECT areas.* FROM areas
JOIN images ON images.id = image AND NOT images.removed
JOIN edits AS addition ON addition.id = added_by
LEFT JOIN edits AS removal ON removal.id = removed_by
WHERE NOT addition.undone AND coalesce(removal.undone, 1);

-- The last row that is not retired is the model in use. With none, that is the bundled model.
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL,             -- in the folder models/
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    retired INTEGER NOT NULL DEFAULT 0,
    summary TEXT NOT NULL DEFAULT '',  -- how it compared with the model before it
    base INTEGER NOT NULL DEFAULT 0    -- the user has chosen it as the model that Retrain starts from
);

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL             -- JSON
);
