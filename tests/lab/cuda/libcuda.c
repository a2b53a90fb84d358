/* A stand-in for NVIDIA's driver library. It reads its cards from the file `cards` beside it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ERRORS(X) \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(NO_DEVICE, 100) X(INVALID_DEVICE, 101) \
    X(INVALID_CONTEXT, 201) X(ECC_UNCORRECTABLE, 214) X(INVALID_PTX, 218) X(JIT_COMPILER_NOT_FOUND, 221) \
    X(INVALID_HANDLE, 400) X(NOT_FOUND, 500) X(ILLEGAL_ADDRESS, 700) X(LAUNCH_TIMEOUT, 702) \
    X(MISALIGNED_ADDRESS, 716) X(LAUNCH_FAILED, 719)
#define AS_CONSTANT(name, code) name = code,
enum { SUCCESS, ERRORS(AS_CONSTANT) };

enum { MULTIPROCESSORS = 2, THREADS_PER_MULTIPROCESSOR = 128, MAX_ALLOCATIONS = 256 };
/* Allocation n starts at FIRST_ADDRESS + (n << 32), so an access past its end hits no other. */
#define FIRST_ADDRESS 0x7f0000000000ull

/* The settings that `cards` can give. __init__.py says what they mean. */
#define SETTINGS(X) \
    X(words) X(used_by_others) X(withheld) X(integrated) X(other_uuid) X(no_jit) X(blind) X(skipped_launch) \
    X(slip_u64) X(slip_f32) X(slip_f64) X(launch_error) X(good_launches)
#define AS_FIELD(name) uint64_t name;
static struct { SETTINGS(AS_FIELD) char uuid[64]; } card;

struct cell { uint64_t stuck_at_0, stuck_at_1; uint32_t alias; bool has_alias; };
static struct cell *faulty_cells;
static uint64_t *memory, words_allocated, launches;
enum { FAULTY = 1, WAS_READ = 2 };
static uint8_t *flags;
static struct allocation { uint64_t first_word, words; } allocations[MAX_ALLOCATIONS];
static int allocation_count, devices, sticky_error;
static bool has_context;
static jmp_buf crash;

struct place { uint32_t thread, block_size, block, blocks; };
struct kernel { const char *name; void (*run)(void **, struct place); };
static struct { uint64_t u64; float f32; double f64; } slip;

/* The card's word at this address, or -1 unless the whole range lies in one allocation. */
static inline int64_t word_at(uint64_t address, uint64_t bytes) {
    uint64_t number = (address - FIRST_ADDRESS) >> 32, offset = (uint32_t)address;
    if (number >= (uint64_t)allocation_count || offset + bytes > allocations[number].words * 8) return -1;
    return allocations[number].first_word + offset / 8;
}

static inline uint64_t *storage_of(uint64_t word) {
    return &memory[flags[word] & FAULTY && faulty_cells[word].has_alias ? faulty_cells[word].alias : word];
}

static inline uint64_t read_word(uint64_t word) {
    if (!(flags[word] & FAULTY)) return memory[word];
    return (*storage_of(word) & ~faulty_cells[word].stuck_at_0) | faulty_cells[word].stuck_at_1;
}

static inline uint64_t word_or_crash(uint64_t address) {
    int64_t word = word_at(address, 8);
    if (word < 0 || address % 8) {
        sticky_error = word < 0 ? ILLEGAL_ADDRESS : MISALIGNED_ADDRESS;
        longjmp(crash, 1);
    }
    return word;
}

static inline uint64_t load(uint64_t address) {
    uint64_t word = word_or_crash(address);
    flags[word] |= WAS_READ;
    return read_word(word);
}

static inline void store(uint64_t address, uint64_t value) { *storage_of(word_or_crash(address)) = value; }

static inline uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    return bits;
}

#include "kernels.h"

static void apply_setting(const char *name, uint64_t first, uint64_t second) {
#define SET_IF_NAMED(field) if (!strcmp(name, #field)) { card.field = first; return; }
    if (!strcmp(name, "words")) {
        memory = calloc(first, 8);
        flags = calloc(first, 1);
        faulty_cells = calloc(first, sizeof *faulty_cells);
    }
    SETTINGS(SET_IF_NAMED)
    if (first >= card.words) abort();
    struct cell *cell = &faulty_cells[first];
    flags[first] |= FAULTY;
    if (!strcmp(name, "stuck_at_0")) cell->stuck_at_0 |= 1ull << second;
    else if (!strcmp(name, "stuck_at_1")) cell->stuck_at_1 |= 1ull << second;
    else if (!strcmp(name, "alias")) cell->has_alias = true, cell->alias = second;
    else abort();
}

#define NEED_DEVICE(device) \
    if (!devices) return NOT_INITIALIZED; \
    if (device < 0 || device >= devices) return INVALID_DEVICE
#define NEED_CONTEXT() \
    NEED_DEVICE(0); \
    if (!has_context) return INVALID_CONTEXT; \
    if (sticky_error) return sticky_error

int cuGetErrorName(int error, const char **text) {
#define NAME_IF_EQUAL(name, code) if (error == code) *text = "CUDA_ERROR_" #name;
    *text = NULL;
    ERRORS(NAME_IF_EQUAL)
    return *text ? SUCCESS : INVALID_VALUE;
}

/* It counts every visible card, but only the first one works. */
int cuInit(unsigned init_flags) {
    if (init_flags) return INVALID_VALUE;
    if (devices) return SUCCESS;
    Dl_info library;
    char path[4096], uuid[64], name[64];
    unsigned long long first, second;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    dladdr(&card, &library);
    snprintf(path, sizeof path, "%s/cards", dirname(strdupa(library.dli_fname)));
    FILE *cards = fopen(path, "r");
    if (!cards) return NO_DEVICE;
    while (fscanf(cards, "%63s %63s %llu %llu", uuid, name, &first, &second) == 4) {
        if (visible && !strstr(visible, uuid)) continue;
        if (!strcmp(name, "words") && ++devices == 1) strcpy(card.uuid, uuid);
        if (devices == 1) apply_setting(name, first, second);
    }
    fclose(cards);
    return devices ? SUCCESS : NO_DEVICE;
}

int cuDeviceGetCount(int *count) { NEED_DEVICE(0); *count = devices; return SUCCESS; }

int cuDeviceGet(int *device, int ordinal) { NEED_DEVICE(ordinal); *device = ordinal; return SUCCESS; }

int cuDeviceGetUuid_v2(unsigned char *bytes, int device) {
    NEED_DEVICE(device);
    const char *digits = card.uuid + strlen("GPU");
    for (int index = 0; index < 16; index++, digits += 2) {
        if (*digits == '-') digits++;
        sscanf(digits, "%2hhx", &bytes[index]);
    }
    bytes[15] ^= card.other_uuid;
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    NEED_DEVICE(device);
    switch (attribute) {
    case 16: *value = MULTIPROCESSORS; return SUCCESS;
    case 18: *value = card.integrated; return SUCCESS;
    case 39: *value = THREADS_PER_MULTIPROCESSOR; return SUCCESS;
    default: return INVALID_VALUE;
    }
}

int cuCtxCreate_v2(void **context, unsigned context_flags, int device) {
    NEED_DEVICE(device);
    if (context_flags > 0xff) return INVALID_VALUE;
    has_context = true;
    *context = &card;
    return SUCCESS;
}

int cuCtxSynchronize(void) { NEED_CONTEXT(); return SUCCESS; }

int cuModuleLoadData(void **module, const char *image) {
    NEED_CONTEXT();
    if (card.no_jit) return JIT_COMPILER_NOT_FOUND;
    if (strcmp(image, ptx)) return INVALID_PTX;
    *module = kernels;
    return SUCCESS;
}

int cuModuleGetFunction(struct kernel **function, void *module, const char *name) {
    NEED_CONTEXT();
    if (module != kernels) return INVALID_HANDLE;
    for (size_t index = 0; index < sizeof kernels / sizeof *kernels; index++)
        if (!strcmp(kernels[index].name, name)) return *function = &kernels[index], SUCCESS;
    return NOT_FOUND;
}

static uint64_t free_words(void) { return card.words - card.used_by_others - words_allocated; }

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    NEED_CONTEXT();
    *free_bytes = free_words() * 8;
    *total_bytes = card.words * 8;
    return SUCCESS;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    NEED_CONTEXT();
    uint64_t words = (bytes + 7) / 8;
    if (!words) return INVALID_VALUE;
    if (words + card.withheld > free_words() || allocation_count == MAX_ALLOCATIONS) return OUT_OF_MEMORY;
    *address = FIRST_ADDRESS + ((uint64_t)allocation_count << 32);
    allocations[allocation_count++] = (struct allocation){words_allocated, words};
    words_allocated += words;
    return SUCCESS;
}

/* Unlike the real ones, the copies take whole words only. */
int cuMemcpyHtoD_v2(uint64_t address, const char *source, size_t bytes) {
    NEED_CONTEXT();
    int64_t word = word_at(address, bytes);
    if (word < 0 || (address | bytes) % 8) return INVALID_VALUE;
    for (size_t offset = 0; offset < bytes; offset += 8) memcpy(storage_of(word++), source + offset, 8);
    return SUCCESS;
}

int cuMemcpyDtoH_v2(char *target, uint64_t address, size_t bytes) {
    NEED_CONTEXT();
    int64_t word = word_at(address, bytes);
    if (word < 0 || (address | bytes) % 8) return INVALID_VALUE;
    for (size_t offset = 0; offset < bytes; offset += 8) memcpy(target + offset, &(uint64_t){read_word(word++)}, 8);
    return SUCCESS;
}

static void run_threads(struct kernel *kernel, void **parameters, uint32_t blocks, uint32_t block_size) {
    for (uint32_t block = 0; block < blocks; block++)
        for (uint32_t thread = 0; thread < block_size; thread++) {
            /* Only one thread of the last multiprocessor miscalculates. */
            bool slips = block % MULTIPROCESSORS == MULTIPROCESSORS - 1 && thread == block_size - 1;
            slip.u64 = slips * card.slip_u64, slip.f32 = slips * card.slip_f32, slip.f64 = slips * card.slip_f64;
            kernel->run(parameters, (struct place){thread, block_size, block, blocks});
        }
}

/* As with the real one, a kernel's crash shows in the next call, and in every call after it. */
int cuLaunchKernel(struct kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                   void **extra) {
    NEED_CONTEXT();
    if (kernel < kernels || kernel >= kernels + sizeof kernels / sizeof *kernels || stream) return INVALID_HANDLE;
    if (!grid_x || !block_x || block_x > 1024 || !parameters) return INVALID_VALUE;
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes || extra) return INVALID_VALUE;
    if (++launches == card.skipped_launch) return SUCCESS;
    if (card.launch_error && launches > card.good_launches) sticky_error = card.launch_error;
    else if (!setjmp(crash)) run_threads(kernel, parameters, grid_x, block_x);
    return SUCCESS;
}

/* For each allocation: its first word, its words, and how many of them a kernel read. */
__attribute__((destructor)) static void write_report(void) {
    const char *path = getenv("LAB_CUDA_REPORT");
    FILE *report = path ? fopen(path, "w") : NULL;
    if (!report) return;
    for (struct allocation *each = allocations; each < allocations + allocation_count; each++) {
        uint64_t words_read = 0;
        for (uint64_t word = 0; word < each->words; word++) words_read += !!(flags[each->first_word + word] & WAS_READ);
        fprintf(report, "%lu %lu %lu\n", each->first_word, each->words, words_read);
    }
    fclose(report);
}
