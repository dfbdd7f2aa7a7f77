// An LLVM that was built against glibc 2.38 or later calls these for strtol and its kin. With definitions of our own
// it links against an older glibc too. They differ from the old functions only in reading "0b" as a binary prefix.

long strtol(const char *, char **, int);
long long strtoll(const char *, char **, int);
unsigned long long strtoull(const char *, char **, int);

long __isoc23_strtol(const char *text, char **end, int base) { return strtol(text, end, base); }
long long __isoc23_strtoll(const char *text, char **end, int base) { return strtoll(text, end, base); }
unsigned long long __isoc23_strtoull(const char *text, char **end, int base) { return strtoull(text, end, base); }
