#include "tui/terminal.h"

#define NCURSES_WIDECHAR 1
#define NCURSES_NOMACROS 1
#include <curses.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "util/log.h"

#define TICK_MS 100
#define ESCAPE_MS 50
#define WHEEL_LINES 3
#define CONTROL(letter) ((letter) - '@')

static volatile sig_atomic_t ending_signal;
static bool has_colour;

static void on_signal(int number)
{
    ending_signal = number;
}

/* Containers often name a UTF-8 locale that they don't have. */
static bool choose_locale(void)
{
    if (!setlocale(LC_CTYPE, "") && page_for_stream(stdout).unicode)
        setlocale(LC_CTYPE, "C.UTF-8");
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

static void set_up(void)
{
    raw(); /* Ctrl+C cancels a command, not us */
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_MS);
    mouseinterval(0);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    has_colour = page_for_stream(stdout).colour && has_colors() && start_color() == OK &&
                 use_default_colors() == OK;
    for (short colour = 1; has_colour && colour <= STYLE_COLOURS; colour++)
        init_pair(colour, colour, -1);
}

static void put_cell(const struct cell *cell, int row, int column)
{
    attr_t attributes = (cell->style & STYLE_BOLD ? A_BOLD : 0) |
                        (cell->style & STYLE_DIM ? A_DIM : 0) |
                        (cell->style & STYLE_REVERSE ? A_REVERSE : 0) |
                        (cell->style & STYLE_UNDERLINE ? A_UNDERLINE : 0);
    cchar_t character;

    setcchar(&character, (wchar_t[]){cell->glyph, cell->mark, 0}, attributes,
             (short)(has_colour ? cell->style & STYLE_COLOURS : 0), NULL);
    mvadd_wch(row, column, &character);
}

static void draw(struct dashboard *dashboard)
{
    struct canvas canvas = canvas_create((unsigned)LINES, (unsigned)COLS);
    const struct cell *cell = canvas.cells;

    dashboard_draw(dashboard, &canvas);
    erase();
    for (int row = 0; row < (int)canvas.rows; row++)
        for (int column = 0; column < (int)canvas.columns; column++, cell++)
            if (cell->glyph)
                put_cell(cell, row, column);
    curs_set(dashboard->cursor_row >= 0);
    move(dashboard->cursor_row, dashboard->cursor_column);
    refresh();
    free(canvas.cells);
}

static void take_mouse(struct dashboard *dashboard)
{
    MEVENT event;

    if (getmouse(&event) != OK)
        return;
    if (event.bstate & BUTTON1_PRESSED)
        dashboard_click(dashboard, (unsigned)event.y, (unsigned)event.x);
    else if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
        dashboard_wheel(dashboard, (unsigned)event.y, (unsigned)event.x,
                        event.bstate & BUTTON4_PRESSED ? -WHEEL_LINES : WHEEL_LINES);
}

static void take_special_key(struct dashboard *dashboard, wint_t code)
{
    static const struct {
        wint_t code;
        enum key key;
    } keys[] = {{KEY_UP, PRESS_UP},         {KEY_DOWN, PRESS_DOWN},
                {KEY_LEFT, PRESS_LEFT},     {KEY_RIGHT, PRESS_RIGHT},
                {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN},
                {KEY_HOME, PRESS_HOME},     {KEY_END, PRESS_END},
                {KEY_BTAB, PRESS_BACK_TAB}, {KEY_BACKSPACE, PRESS_BACKSPACE},
                {KEY_DC, PRESS_DELETE},     {KEY_ENTER, PRESS_ENTER}};

    if (code == KEY_MOUSE)
        take_mouse(dashboard);
    for (size_t at = 0; at < COUNT_OF(keys); at++)
        if (keys[at].code == code)
            dashboard_press(dashboard, (int)keys[at].key);
}

/* False if there was none. */
static bool take_input(struct dashboard *dashboard)
{
    wint_t code;
    int kind = get_wch(&code);

    if (kind == KEY_CODE_YES)
        take_special_key(dashboard, code);
    else if (kind == OK && code == CONTROL('Z'))
        raise(SIGTSTP); /* ncurses restores the terminal around it */
    else if (kind == OK && code == CONTROL('L'))
        clearok(curscr, true);
    else if (kind == OK)
        dashboard_press(dashboard, code == '\r'   ? PRESS_ENTER
                                   : code == '\b' ? PRESS_BACKSPACE
                                                  : (int)code);
    return kind != ERR;
}

static void loop(struct dashboard *dashboard)
{
    draw(dashboard);
    dashboard_refresh(dashboard); /* now that the width is known */
    while (!dashboard->is_over && !ending_signal) {
        struct pollfd watched[] = {{STDIN_FILENO, POLLIN}};
        bool has_input = take_input(dashboard);

        /* Text may be pasted, but any other key may rely on where the one before left things. */
        while (has_input && dashboard->editing && take_input(dashboard))
            continue;
        if (dashboard_tick(dashboard) || has_input)
            draw(dashboard);
        if (!has_input && poll(watched, 1, TICK_MS) > 0 && watched[0].revents & ~POLLIN)
            ending_signal = SIGHUP; /* under nohup, this is the only sign that it has gone */
    }
}

/* Whatever the library says on stderr, such as its progress, would spoil the screen. */
static int silence_stderr(void)
{
    int saved = isatty(STDERR_FILENO) ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3) : -1;
    int nowhere = saved >= 0 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

    if (nowhere >= 0) {
        dup2(nowhere, STDERR_FILENO);
        close(nowhere);
    }
    return saved;
}

static void restore_after_crash(int number)
{
    endwin(); /* NOLINT(bugprone-signal-handler): we are lost anyway, and the shell need not be */
    raise(number);
}

static void catch_signals(void)
{
    static const int requests[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGSEGV};

    for (size_t at = 0; at < COUNT_OF(requests); at++)
        sigaction(requests[at], &(struct sigaction){.sa_handler = on_signal}, NULL);
    for (size_t at = 0; at < COUNT_OF(crashes); at++)
        sigaction(crashes[at],
                  &(struct sigaction){.sa_handler = restore_after_crash, .sa_flags = SA_RESETHAND},
                  NULL);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, commands' statuses would be lost */
}

int terminal_run(struct dashboard *dashboard)
{
    dashboard->unicode = choose_locale();
    SCREEN *screen = newterm(NULL, stdout, stdin);

    if (!screen || !tigetstr("cup")) {
        if (screen)
            endwin();
        log_error("cannot draw on a terminal of type \"%s\". Try TERM=xterm-256color, or use "
                  "`gpumemprof top`.",
                  getenv("TERM") ?: "");
        return -1;
    }
    int saved_stderr = silence_stderr();

    catch_signals();
    set_up();
    loop(dashboard);
    endwin();
    delscreen(screen);
    if (saved_stderr >= 0) {
        dup2(saved_stderr, STDERR_FILENO);
        close(saved_stderr);
    }
    return ending_signal;
}
