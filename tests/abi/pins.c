/* Holds the header to pins.inc. It is built as C99 and as C++, with no macro set and with the
 * header before any other. A changed signature fails to compile, and a lost function fails to link.
 */
#include <ringfence/ringfence.h>
/* ...and only then: */
#include <stdio.h>

/* NOLINTBEGIN(modernize-*,bugprone-macro-parentheses,bugprone-sizeof-expression) */
static int failures = 0;

static void expect(const char* what, long long found, long long pinned) {
  if (found == pinned) return;
  printf("%s is %lld, but was released as %lld\n", what, found, pinned);
  ++failures;
}

#define VALUE(name, value) expect(#name, name, value);
#define SIZE(type, bytes) expect("the size of " #type, sizeof(type), bytes);
#define FIELD(type, name, offset, bytes)                                  \
  expect("the offset of " #type "." #name, offsetof(type, name), offset); \
  expect("the size of " #type "." #name, sizeof(((type*)0)->name), bytes);
#define CALLBACK(type, result, parameters) \
  {                                        \
    result(*pinned) parameters = (type)0;  \
    (void)pinned;                          \
  }
#define FUNCTION(name, result, parameters)      \
  {                                             \
    result(*volatile pinned) parameters = name; \
    (void)pinned;                               \
  }

int main(void) {
  const rfConfig_t config = RF_CONFIG_INITIALIZER;
  int version = 0;
#include "pins.inc"
  expect("RF_CONFIG_INITIALIZER's size", (long long)config.size, sizeof config);
  expect("rfGetVersion's result", rfGetVersion(&version), rfSuccess);
  expect("the library's version", version, RF_VERSION_CODE);
  return failures != 0;
}
/* NOLINTEND(modernize-*,bugprone-macro-parentheses,bugprone-sizeof-expression) */
