// The sizes, keys and contents of the mixed and keyed rows. harness.h includes this
// for a harness that defines HAS_MIXED. ../../traffic is the source of the sequence.
#pragma once

enum { SHAPES = 1 << 16, MIXED_MAX = 240, KEYS = 5000, KEY_LENGTH = 16, BLOCK_WORDS = 4 };

static struct {
    uint16_t bytes, key;
} shapes[SHAPES];

static char keys[KEYS][KEY_LENGTH + 1];

// These move the message with that number, and the second checks its size, bytes and any key.
static inline void peer_send_mixed(uint64_t number);
static inline void peer_receive_mixed(uint64_t number);

static inline size_t size_of(uint64_t number) { return shapes[number % SHAPES].bytes; }
static inline const char *key_of(uint64_t number) { return keys[shapes[number % SHAPES].key]; }

static void read_traffic(void) {
    char *path;
    require(asprintf(&path, "%s/traffic", job.dir) > 0);
    FILE *file = fopen(path, "rb");
    require(file && fread(shapes, sizeof shapes, 1, file) == 1);
    fclose(file);
    free(path);
    for (int i = 0; i < KEYS; i++) snprintf(keys[i], sizeof keys[i], "echo/sensor/%04d", i);
}

// rotated returns the word that starts at an offset, in a payload that repeats value.
static inline uint64_t rotated(uint64_t value, size_t offset) { return value >> (8 * offset % 64) | value << (-8 * offset % 64); }

static inline void fill_block(char *block, uint64_t value) {
    for (int i = 0; i < BLOCK_WORDS; i++) memcpy(block + 8 * i, &value, 8);
}

static inline uint64_t block_differences(const char *block, uint64_t value) {
    uint64_t differences = 0;
    for (int i = 0; i < BLOCK_WORDS; i++) {
        uint64_t word;
        memcpy(&word, block + 8 * i, 8);
        differences |= word ^ value;
    }
    return differences;
}

// fill_mixed repeats a message's number over all its bytes. The last block overlaps the one before it.
static inline void fill_mixed(void *payload, uint64_t number) {
    size_t last = size_of(number) - 8 * BLOCK_WORDS;
    for (size_t at = 0; at < last; at += 8 * BLOCK_WORDS) fill_block((char *)payload + at, number);
    fill_block((char *)payload + last, rotated(number, last));
}

static inline void check_mixed(const void *payload, size_t size, uint64_t number) {
    require(size == size_of(number));
    size_t last = size - 8 * BLOCK_WORDS;
    uint64_t differences = 0;
    for (size_t at = 0; at < last; at += 8 * BLOCK_WORDS) differences |= block_differences((const char *)payload + at, number);
    differences |= block_differences((const char *)payload + last, rotated(number, last));
    require(differences == 0);
}
