/* Sums over two CPU ranks. Returns the number of wrong elements, or -1 if a call failed. */
#include <ringfence/ringfence.h>
#include <stdio.h>

enum { kRanks = 2, kCount = 1000 };

int count_wrong_sums(void) {
  static float data[kRanks][kCount];
  const int devices[kRanks] = {RF_DEVICE_HOST, RF_DEVICE_HOST};
  rfComm_t comms[kRanks];
  int wrong = 0;

  rfResult_t result = rfCommInitAll(comms, kRanks, devices);
  if (result == rfSuccess) {
    rfGroupStart();
    for (int rank = 0; rank < kRanks; ++rank) {
      for (int i = 0; i < kCount; ++i) data[rank][i] = (float)((rank + 1) * i);
      rfAllReduce(data[rank], data[rank], kCount, rfFloat32, rfSum, comms[rank], NULL);
    }
    result = rfGroupEnd();
  }
  if (result != rfSuccess) {
    fprintf(stderr, "%s\n", rfGetLastError(NULL));
    return -1;
  }
  for (int rank = 0; rank < kRanks; ++rank) {
    for (int i = 0; i < kCount; ++i) wrong += data[rank][i] != (float)(3 * i);
    rfCommDestroy(comms[rank]);
  }
  return wrong;
}
