[ -e "$file" ] || exit 0; remember "$file"
for key do sed -i --follow-symlinks -E "s|^\s*-?$key\s*=|$mark&|" "$file"; done
