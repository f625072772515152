//! Reading other tools' inventories.
