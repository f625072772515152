mod clones;
mod records;
