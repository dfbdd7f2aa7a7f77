#define KERNEL extern "C" __attribute__((global))
struct Node;
__attribute__((device)) Node *push(Node *list, int value);
__attribute__((device)) Node *pop(Node *list);
__attribute__((device)) int sum(const Node *list);

KERNEL void edit_push(Node **list, int value) { *list = push(*list, value); }
KERNEL void edit_pop(Node **list) { *list = pop(*list); }
KERNEL void list_sum(int *total, Node **list) { *total = sum(*list); }
