#include <stdio.h>

int count_wrong_sums(void);

int main(void) {
  const int wrong = count_wrong_sums();
  printf("%d wrong\n", wrong);
  return wrong != 0;
}
