// A library to preload, which reports the memory that a program frees without wiping it.
//
// $WATCHED holds byte strings in hex, with spaces between them. Whenever a freed block holds one, its index is appended
// to the file $FREED as a line.
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void __libc_free(void *block);

static struct {
  unsigned char bytes[128];
  size_t length;
} watched[10];
static int watched_count;
static const char *report_path;

__attribute__((constructor)) static void read_settings(void) {
  report_path = getenv("FREED");
  int index = 0;
  for (const char *text = getenv("WATCHED"); *text;) {
    if (*text == ' ') {
      index++;
      text++;
    } else {
      sscanf(text, "%2hhx", &watched[index].bytes[watched[index].length++]);
      text += 2;
    }
  }
  watched_count = index + 1;
}

void free(void *block) {
  if (!block) return;
  size_t size = malloc_usable_size(block);
  for (int index = 0; index < watched_count; index++) {
    unsigned char *found = block;
    unsigned char *end = found + size;
    while ((found = memmem(found, end - found, watched[index].bytes, watched[index].length))) {
      // Otherwise the block's next user would be reported for it too.
      memset(found, 0, watched[index].length);
      char line[] = {'0' + index, '\n'};
      int report = open(report_path, O_WRONLY | O_APPEND | O_CREAT, 0600);
      if (write(report, line, sizeof line) < 0) abort();
      close(report);
    }
  }
  __libc_free(block);
}

// It always moves the block, since any call might.
void *realloc(void *block, size_t size) {
  void *moved = malloc(size);
  if (block && moved) {
    size_t old_size = malloc_usable_size(block);
    memcpy(moved, block, old_size < size ? old_size : size);
    free(block);
  }
  return moved;
}
