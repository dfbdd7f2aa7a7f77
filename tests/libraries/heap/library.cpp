// A linked list, on malloc and free.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include <stdlib.h>

struct Node { Node *next; int value; };

__device__ Node *push(Node *list, int value) {
  Node *node = (Node *)malloc(sizeof(Node));
  if (node) *node = {list, value};
  return node ? node : list;
}

__device__ Node *pop(Node *list) {
  Node *rest = list->next;
  free(list);
  return rest;
}

__device__ int sum(const Node *list) {
  int total = 0;
  for (; list; list = list->next) total += list->value;
  return total;
}
