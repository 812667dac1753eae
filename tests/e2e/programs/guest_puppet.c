/* A job that takes its steps from its arguments, each NAME or NAME=NUMBER. */
#include <cuda_runtime_api.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void weights(long mib)
{
    void *block;

    cudaMalloc(&block, mib << 20); /* the weights */
}

static void batch(long mib)
{
    void *block;

    cudaMalloc(&block, mib << 20); /* the batch */
}

/* Random sizes keep the recording from compressing to nothing. */
static void churn(long pairs)
{
    void *block;

    while (pairs--)
        if (cudaMalloc(&block, 1 + random() % 65536) == cudaSuccess) /* the churn */
            cudaFree(block);
}

static void say(int number)
{
    printf("%d\n", number);
    fflush(stdout);
}

static void wait_for_a_line(long unused)
{
    say(getpid());
    for (int byte = 0; byte != '\n' && byte != EOF;)
        byte = getchar();
}

static void spin(long unused)
{
    say(getpid());
    churn(LONG_MAX);
}

/* Prints each signal that arrives, until `last` does. */
static void list_signals(long last)
{
    sigset_t signals;

    sigfillset(&signals);
    sigdelset(&signals, SIGCONT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    say(getpid());
    for (int number; (number = sigwaitinfo(&signals, NULL)) != last;)
        if (number > 0)
            say(number);
}

static void echo(long unused)
{
    for (int byte; (byte = getchar()) != EOF;) {
        fputc(byte, stdout);
        fputc(byte, stderr);
    }
}

static void die(long number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    raise((int)number);
}

static void leave(long status)
{
    exit((int)status);
}

static void leave_at_once(long status)
{
    _exit((int)status);
}

static const struct step {
    const char *name;
    void (*take)(long number);
} steps[] = {{"weights", weights},
             {"batch", batch},
             {"churn", churn},
             {"spin", spin},
             {"wait", wait_for_a_line},
             {"signals", list_signals},
             {"echo", echo},
             {"raise", die},
             {"_exit", leave_at_once},
             {"exit", leave},
             {0}};

int main(int argc, char **argv)
{
    for (int at = 1; at < argc; at++) {
        size_t length = strcspn(argv[at], "=");
        const struct step *step = steps;

        while (step->name && strncmp(step->name, argv[at], length) != 0)
            step++;
        if (!step->name)
            abort();
        step->take(argv[at][length] ? strtol(argv[at] + length + 1, NULL, 10) : 0);
    }
    return 0;
}
